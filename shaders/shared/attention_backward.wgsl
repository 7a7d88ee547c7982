// What the two halves of attention's gradient share. `out` is the gradient of `qkv`, and a row's
// slot is the row itself. Each half works the weights out again, so they are never stored.

@group(0) @binding(5) var<storage, read> upstream: array<vec4f>;
// For each row and query head: the log of its softmax's total, and upstream · attended.
@group(0) @binding(6) var<storage, read_write> totals: array<vec2f>;

const LANES = 64u;
const TILE = 8u;

// A tile of what the workgroup walks: keys and values, or queries and their upstream.
var<workgroup> scoring: array<vec4f, TILE * HEAD_QUADS>;
var<workgroup> weighing: array<vec4f, TILE * HEAD_QUADS>;
// This invocation's side of the same two products.
var<private> own_scoring: array<vec4f, HEAD_QUADS>;
var<private> own_weighing: array<vec4f, HEAD_QUADS>;

// The score between this invocation and the tile's `nth`, and the gradient of its weight.
fn products(nth: u32) -> vec2f {
    var sums = vec2f();
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        let at = nth * HEAD_QUADS + quad;
        sums += vec2f(dot(own_scoring[quad], scoring[at]), dot(own_weighing[quad], weighing[at]));
    }
    return sums;
}

fn upstream_start(row: u32, head: u32) -> u32 {
    return (row * params.query_heads + head) * HEAD_QUADS;
}

fn is_within(at: u32, range: vec2u) -> bool {
    return at >= range.x && at < range.y;
}
