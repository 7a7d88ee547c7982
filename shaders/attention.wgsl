// Fused attention with a running softmax: the score matrix is never stored.
// One invocation a query and head; a workgroup's queries share each tile of keys and values, and
// may belong to several sequences.

const QUERIES = 64u;
const KEYS = 16u;

var<workgroup> keys: array<vec4f, KEYS * HEAD_QUADS>;
var<workgroup> values: array<vec4f, KEYS * HEAD_QUADS>;

var<private> query: array<vec4f, HEAD_QUADS>;
var<private> sums: array<vec4f, HEAD_QUADS>;
var<private> total: f32;
var<private> largest: f32;

// The workgroup walks the slots in `walked`, of which this query sees those in `visible`.
fn attend(walked: vec2u, visible: vec2u, head: u32, lane: u32) {
    for (var tile = walked.x; tile < walked.y; tile += KEYS) {
        for (var i = lane; i < KEYS * HEAD_QUADS; i += QUERIES) {
            let at = slot_starts(min(tile + i / HEAD_QUADS, walked.y - 1), head) + i % HEAD_QUADS;
            keys[i] = slots[at.x];
            values[i] = slots[at.y];
        }
        workgroupBarrier();
        for (var key = 0u; key < KEYS; key += 4) {
            let four = key + vec4u(0, 1, 2, 3);
            let seen = (tile + four >= vec4u(visible.x)) & (tile + four < vec4u(visible.y));
            if any(seen) {
                attend_four(four * HEAD_QUADS, seen);
            }
        }
        workgroupBarrier();
    }
}

fn attend_four(starts: vec4u, seen: vec4<bool>) {
    var scores = vec4f();
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        let at = starts + quad;
        scores += query[quad] * mat4x4f(keys[at.x], keys[at.y], keys[at.z], keys[at.w]);
    }
    scores = select(vec4f(MASKED), scores, seen);
    let new_largest = max(largest, max(max(scores.x, scores.y), max(scores.z, scores.w)));
    let decay = bounded_exp(vec4f(largest - new_largest)).x;
    let weights = select(vec4f(), bounded_exp(scores - new_largest), seen);
    largest = new_largest;
    total = total * decay + dot(weights, vec4f(1.0));
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        let at = starts + quad;
        let block = mat4x4f(values[at.x], values[at.y], values[at.z], values[at.w]);
        sums[quad] = sums[quad] * decay + block * weights;
    }
}

@compute @workgroup_size(QUERIES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let head = group.y;
    let first_row = group.x * QUERIES;
    let last_row = min(first_row + QUERIES, params.rows) - 1;
    let row = min(first_row + lane, last_row);
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        query[quad] = scaled_query(row, head, quad);
    }
    largest = MASKED;
    attend(vec2u(0, shared_slots(last_row)), vec2u(0, shared_slots(row)), head, lane);
    attend(vec2u(own_slots(first_row).x, own_slots(last_row).y), own_slots(row), head, lane);

    if first_row + lane <= last_row {
        for (var quad = 0u; quad < HEAD_QUADS; quad++) {
            out[(row * params.query_heads + head) * HEAD_QUADS + quad] = sums[quad] / total;
        }
    }
}
