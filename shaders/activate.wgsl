// An activation apart from its linear map, or its gradient. One workgroup a row.

struct Params {
    // Of the activated row. A gated map's outputs are that many values, then as many gates.
    quads: u32,
    activation: u32,
    is_backward: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> outputs: array<vec4f>;
@group(0) @binding(2) var<storage, read> upstream: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> out: array<vec4f>;

const LANES = 64u;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let is_gated = params.activation >= GATED_GELU;
    for (var quad = lane; quad < params.quads; quad += LANES) {
        let activated = group.x * params.quads + quad;
        let at = activated + select(0u, group.x * params.quads, is_gated);
        let value = outputs[at];
        let share = passed_share(value, params.activation);
        var gate = vec4f(1.0);
        if is_gated {
            gate = outputs[at + params.quads];
        }
        if params.is_backward == 0 {
            out[activated] = value * share * gate;
            continue;
        }
        let bell = 0.39894228 * exp(-0.5 * min(value * value, vec4f(160.0)));
        let density = select(bell, share * (1.0 - share), params.activation == GATED_SILU);
        out[at] = upstream[activated] * gate * (share + value * density);
        if is_gated {
            out[at + params.quads] = upstream[activated] * value * share;
        }
    }
}
