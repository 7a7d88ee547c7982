// Workgroup tiles in full precision.
alias Tiled = vec4f;
const LARGEST_TILED = 3.4e38;

fn to_tile(values: vec4f) -> Tiled {
    return values;
}
