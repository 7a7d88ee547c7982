// The HiLight head in one pass: mix four layers, normalise, map to a logit. One workgroup a token.

@group(0) @binding(5) var<storage, read> gain: array<vec4f>;
@group(0) @binding(6) var<storage, read> bias: array<vec4f>;
@group(0) @binding(7) var<storage, read> weights: array<vec4f>;
@group(0) @binding(8) var<storage, read_write> logits: array<f32>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, lane: Lane) {
    let row = group.x;
    let moments = row_moments(lane, row);
    var sum = 0.0;
    for (var quad = lane.index; quad < params.quads; quad += LANES) {
        sum += dot(standardised(moments, row, quad) * gain[quad] + bias[quad], weights[quad]);
    }
    let logit = (sum_lanes(lane, sum) + params.logit_bias) / params.temperature;
    if lane.index == 0 {
        logits[row] = logit;
    }
}
