// Workgroup tiles in half precision, which halves their traffic. Sums stay in f32.
enable f16;

alias Tiled = vec4h;
const LARGEST_TILED = 65504.0;

// Converting a value past f16's range is undefined.
fn to_tile(values: vec4f) -> Tiled {
    return vec4h(clamp(values, vec4f(-LARGEST_TILED), vec4f(LARGEST_TILED)));
}
