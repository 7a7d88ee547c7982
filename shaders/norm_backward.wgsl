// The gradient of a norm's input. One workgroup a row.

@group(0) @binding(3) var<storage, read> upstream: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> out: array<vec4f>;

fn standardised_gradient(row: u32, quad: u32) -> vec4f {
    return upstream[row * params.quads + quad] * gain[quad];
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    store_row_gradient(lane, row_moments(lane, group.x), group.x);
}
