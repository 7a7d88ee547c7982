// Attention for the few rows of a decoding step: one workgroup a query and head.
// In each tile, every lane first scores one key, and then sums one quad of the values.

const LANES = 64u;

var<workgroup> scores: array<f32, LANES>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let row = group.x;
    let head = group.y;
    let own = own_slots(row);
    let count = shared_slots(row) + own.y - own.x;
    var largest = MASKED;
    var total = 0.0;
    var sum = vec4f();
    for (var tile = 0u; tile < count; tile += LANES) {
        let key = slot_starts(nth_slot(min(tile + lane, count - 1), row), head).x;
        var score = 0.0;
        for (var quad = 0u; quad < HEAD_QUADS; quad++) {
            score += dot(scaled_query(row, head, quad), slots[key + quad]);
        }
        scores[lane] = score;
        workgroupBarrier();
        if lane < HEAD_QUADS {
            for (var i = 0u; i < min(LANES, count - tile); i++) {
                let new_largest = max(largest, scores[i]);
                let factors = bounded_exp(vec2f(largest, scores[i]).xyxy - new_largest);
                largest = new_largest;
                total = total * factors.x + factors.y;
                sum = sum * factors.x + factors.y * slots[slot_starts(nth_slot(tile + i, row), head).y + lane];
            }
        }
        workgroupBarrier();
    }
    if lane < HEAD_QUADS {
        out[(row * params.query_heads + head) * HEAD_QUADS + lane] = sum / total;
    }
}

// The visible slots are the shared ones, then the sequence's own.
fn nth_slot(nth: u32, row: u32) -> u32 {
    return select(own_slots(row).x + nth - shared_slots(row), nth, nth < shared_slots(row));
}
