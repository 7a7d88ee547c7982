// Turns a linear kernel's tiles into out = a · b for matrices of any strides, which gives training
// a map's outputs and the gradients of both its input and its weights.

struct Params {
    rows: u32,
    depth: u32,
    input_quads: u32,
    outputs: u32,
    a_row: u32,
    a_col: u32,
    b_row: u32,
    b_col: u32,
    adds: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;
// Set when a value is too large for a tile, so that the loss scale can be lowered.
@group(0) @binding(4) var<storage, read_write> overflowed: array<f32>;

// Values past the depth count as zero.
fn within_depth(values: vec4f, quad: u32) -> vec4f {
    if any(abs(values) > vec4f(LARGEST_TILED)) {
        overflowed[0] = 1.0;
    }
    return select(vec4f(), values, quad * 4 + vec4u(0, 1, 2, 3) < vec4u(params.depth));
}

fn depths(quad: u32) -> vec4u {
    return min(quad * 4 + vec4u(0, 1, 2, 3), vec4u(params.depth - 1));
}

fn input_block(first_row: u32, quad: u32) -> mat4x4f {
    var block: mat4x4f;
    for (var i = 0u; i < 4; i++) {
        let at = min(first_row + i, params.rows - 1) * params.a_row + depths(quad) * params.a_col;
        block[i] = within_depth(vec4f(a[at.x], a[at.y], a[at.z], a[at.w]), quad);
    }
    return block;
}

fn weight_block(output_quad: u32, quad: u32) -> mat4x4f {
    var block: mat4x4f;
    for (var i = 0u; i < 4; i++) {
        let at = min(output_quad * 4 + i, params.outputs - 1) * params.b_col + depths(quad) * params.b_row;
        block[i] = within_depth(vec4f(b[at.x], b[at.y], b[at.z], b[at.w]), quad);
    }
    return block;
}

fn store_quad(sums: vec4f, row: u32, output_quad: u32) {
    for (var c = 0u; c < 4 && output_quad * 4 + c < params.outputs && row < params.rows; c++) {
        let at = row * params.outputs + output_quad * 4 + c;
        out[at] = sums[c] + select(0.0, out[at], params.adds != 0);
    }
}
