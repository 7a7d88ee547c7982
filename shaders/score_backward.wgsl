// The gradient of the mixed layers, for a HiLight head whose weights are folded into its gain.
// One workgroup a token.

@group(0) @binding(5) var<storage, read> gain: array<vec4f>;
@group(0) @binding(6) var<storage, read> upstream: array<f32>;
@group(0) @binding(7) var<storage, read_write> out: array<vec4f>;
// The gain's own gradient is a product with these.
@group(0) @binding(8) var<storage, read_write> standardised_rows: array<vec4f>;

fn standardised_gradient(row: u32, quad: u32) -> vec4f {
    return upstream[row] * gain[quad];
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let row = group.x;
    let moments = row_moments(lane, row);
    store_row_gradient(lane, moments, row);
    for (var quad = lane.index; quad < params.quads; quad += LANES) {
        standardised_rows[row * params.quads + quad] = standardised(moments, row, quad);
    }
}
