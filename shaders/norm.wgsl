// Layer or RMS normalisation. One workgroup a row.

@group(0) @binding(3) var<storage, read> bias: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> out: array<vec4f>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let row = group.x;
    let moments = row_moments(lane, row);
    for (var quad = lane.index; quad < params.quads; quad += LANES) {
        out[row * params.quads + quad] = standardised(moments, row, quad) * gain[quad] + bias[quad];
    }
}
