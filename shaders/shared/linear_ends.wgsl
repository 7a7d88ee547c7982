// What the linear kernels share: their bindings, and everything that follows the product.
// out = activation(x · weightsᵀ + bias) + residual. A quad is four columns.

struct Params {
    rows: u32,
    input_quads: u32,
    // This shard's rows of weights, and where its outputs start among all `out_cols`.
    outputs: u32,
    first_output: u32,
    out_cols: u32,
    activation: u32,
    has_residual: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> x: array<vec4f>;
@group(0) @binding(2) var<storage, read> weights: array<StoredWeights>;
@group(0) @binding(3) var<storage, read> scales: array<f32>;
@group(0) @binding(4) var<storage, read> bias: array<f32>;
@group(0) @binding(5) var<storage, read> residual: array<f32>;
@group(0) @binding(6) var<storage, read_write> out: array<f32>;

// The rows of `weights` behind a quad of outputs. A gated quad is two values and their two gates.
fn weight_rows(output_quad: u32) -> vec4u {
    var rows = output_quad * 4 + vec4u(0, 1, 2, 3);
    if params.activation >= GATED_GELU {
        rows = output_quad * 2 + vec4u(0, 1, 0, 1) + vec4u(0, 0, 1, 1) * (params.outputs / 2);
    }
    return min(rows, vec4u(params.outputs - 1));
}

fn store_quad(sums: vec4f, row: u32, output_quad: u32) {
    if row >= params.rows {
        return;
    }
    let w = weight_rows(output_quad);
    let b = w + params.first_output;
    let scale = vec4f(row_scale(w.x), row_scale(w.y), row_scale(w.z), row_scale(w.w));
    var value = sums * scale + vec4f(bias[b.x], bias[b.y], bias[b.z], bias[b.w]);
    if params.activation != IDENTITY {
        let gates = select(vec4f(1.0), value.zwzw, params.activation >= GATED_GELU);
        value *= passed_share(value, params.activation) * gates;
    }
    let count = select(4u, 2u, params.activation >= GATED_GELU);
    for (var c = 0u; c < count && output_quad * count + c < params.outputs * count / 4; c++) {
        let at = row * params.out_cols + params.first_output + output_quad * count + c;
        var result = value[c];
        if params.has_residual != 0 {
            result += residual[at];
        }
        out[at] = result;
    }
}

// Four rows of x at one quad of inputs, as columns. Past the inputs' end it is zero.
fn input_block(first_row: u32, quad: u32) -> mat4x4f {
    if quad >= params.input_quads {
        return mat4x4f();
    }
    let at = min(first_row + vec4u(0, 1, 2, 3), vec4u(params.rows - 1)) * params.input_quads + quad;
    return mat4x4f(x[at.x], x[at.y], x[at.z], x[at.w]);
}

// The same for the weights behind a quad of outputs.
fn weight_block(output_quad: u32, quad: u32) -> mat4x4f {
    if quad >= params.input_quads {
        return mat4x4f();
    }
    let at = weight_rows(output_quad) * params.input_quads + quad;
    return mat4x4f(weight_quad(at.x), weight_quad(at.y), weight_quad(at.z), weight_quad(at.w));
}
