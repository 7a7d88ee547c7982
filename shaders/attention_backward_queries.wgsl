// The queries' gradient, with a running softmax, and the `totals` that the keys' gradient needs.
// One invocation a query and head.

@group(0) @binding(7) var<storage, read> attended: array<vec4f>;

var<private> sums: array<vec4f, HEAD_QUADS>;
var<private> total: f32;
var<private> largest: f32;
var<private> mean: f32;

// The workgroup walks the slots in `walked`, of which this query sees those in `visible`.
fn walk(walked: vec2u, visible: vec2u, head: u32, lane: u32) {
    for (var tile = walked.x; tile < walked.y; tile += TILE) {
        for (var i = lane; i < TILE * HEAD_QUADS; i += LANES) {
            let at = slot_starts(min(tile + i / HEAD_QUADS, walked.y - 1), head) + i % HEAD_QUADS;
            scoring[i] = slots[at.x];
            weighing[i] = slots[at.y];
        }
        workgroupBarrier();
        for (var nth = 0u; nth < TILE; nth++) {
            if is_within(tile + nth, visible) {
                let both = products(nth);
                let new_largest = max(largest, both.x);
                let factors = bounded_exp(vec2f(largest, both.x).xyxy - new_largest);
                largest = new_largest;
                total = total * factors.x + factors.y;
                for (var quad = 0u; quad < HEAD_QUADS; quad++) {
                    sums[quad] = sums[quad] * factors.x + factors.y * (both.y - mean) * scoring[nth * HEAD_QUADS + quad];
                }
            }
        }
        workgroupBarrier();
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let head = group.y;
    let first_row = group.x * LANES;
    let last_row = min(first_row + LANES, params.rows) - 1;
    let row = min(first_row + lane, last_row);
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        own_scoring[quad] = scaled_query(row, head, quad);
        own_weighing[quad] = upstream[upstream_start(row, head) + quad];
        mean += dot(own_weighing[quad], attended[upstream_start(row, head) + quad]);
    }
    largest = MASKED;
    walk(vec2u(0, shared_slots(last_row)), vec2u(0, shared_slots(row)), head, lane);
    walk(vec2u(own_slots(first_row).x, own_slots(last_row).y), own_slots(row), head, lane);

    if first_row + lane <= last_row {
        totals[row * params.query_heads + head] = vec2f(largest + log(total), mean);
        let start = (row * (params.query_heads + 2 * params.key_heads) + head) * HEAD_QUADS;
        for (var quad = 0u; quad < HEAD_QUADS; quad++) {
            out[start + quad] = sums[quad] * inverseSqrt(f32(HEAD_QUADS * 4)) / total;
        }
    }
}
