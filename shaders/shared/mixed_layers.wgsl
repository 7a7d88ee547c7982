// What the HiLight head shares with its gradient: the parameters, and the mix of four layers.

struct Params {
    shares: vec4f,
    quads: u32,
    centres: u32,
    epsilon: f32,
    logit_bias: f32,
    temperature: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> layer0: array<vec4f>;
@group(0) @binding(2) var<storage, read> layer1: array<vec4f>;
@group(0) @binding(3) var<storage, read> layer2: array<vec4f>;
@group(0) @binding(4) var<storage, read> layer3: array<vec4f>;

fn row_value(row: u32, quad: u32) -> vec4f {
    let at = row * params.quads + quad;
    return mat4x4f(layer0[at], layer1[at], layer2[at], layer3[at]) * params.shares;
}
