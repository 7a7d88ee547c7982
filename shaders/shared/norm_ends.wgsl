// What a norm shares with its gradient. A quad is four columns.

struct Params {
    quads: u32,
    centres: u32,
    epsilon: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<vec4f>;
@group(0) @binding(2) var<storage, read> gain: array<vec4f>;

fn row_value(row: u32, quad: u32) -> vec4f {
    return x[row * params.quads + quad];
}
