# shellcheck shell=bash
# Sourced by the other scripts. Each `need_` function uses what the machine has, and otherwise
# installs it: under target/tools where it can, so that nothing else is touched.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
TOOLS=$PWD/target/tools
H2S=$PWD/target/release/h2s-native
WASM=wasm32-unknown-unknown
WEB_PATH=$TOOLS/bin:$TOOLS/trunk/bin:$PATH

has() { command -v "$1" >/dev/null; }

fail() {
  echo "error: $*" >&2
  exit 1
}

# conda_install FOLDER PACKAGE...
conda_install() {
  local folder=$TOOLS/$1 client
  shift
  [ -e "$folder/.installed" ] && return
  for client in micromamba mamba conda; do
    if has $client; then
      rm -rf "$folder"
      $client create --quiet --yes --prefix "$folder" --override-channels -c conda-forge "$@" >&2 &&
        touch "$folder/.installed"
      return
    fi
  done
  return 1
}

apt_install() {
  has apt-get || return
  local sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  echo "Installing with apt-get: $*" >&2
  $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq "$@" >&2
}

need_native() {
  has cargo || fail "Rust is needed; see https://rustup.rs"
  cargo build --release --locked --bin h2s-native
}

# Runs a command with the WebAssembly tools, in a build folder of its own, since they may bring
# another compiler.
with_web_tools() {
  PATH=$WEB_PATH CARGO_TARGET_DIR=$PWD/target/wasm "$@"
}

need_web_tools() {
  if [ -e "$TOOLS/rust/.installed" ] ||
    ! { [ -d "$(rustc --print target-libdir --target $WASM)" ] || rustup target add $WASM 2>/dev/null; }; then
    conda_install rust rust=1.96.0 rust-std-$WASM=1.96.0 ||
      fail "Rust's $WASM target is needed; run: rustup target add $WASM"
    WEB_PATH=$TOOLS/rust/bin:$WEB_PATH
  fi
  with_web_tools has trunk || conda_install trunk trunk ||
    cargo install --locked --debug --root "$TOOLS" trunk@0.21.14
  local version
  version=$(sed -n 's/^wasm-bindgen = "=\(.*\)"/\1/p' web/Cargo.toml)
  [ "$(with_web_tools wasm-bindgen --version 2>/dev/null)" = "wasm-bindgen $version" ] ||
    cargo install --locked --debug --root "$TOOLS" "wasm-bindgen-cli@$version"
}

# shellcheck disable=SC2120
need_packs() {
  need_native
  rm -rf target/packs
  "$H2S" pack --out target/packs "$@"
}

# Without a GPU, Mesa's lavapipe runs the kernels in software.
need_adapter() {
  need_native
  [[ $("$H2S" devices) == gpu:* ]] && return
  if conda_install vulkan mesa-lavapipe libvulkan-loader; then
    # Only the loader goes on the library path: the rest would shadow the system's libraries.
    mkdir -p "$TOOLS/vulkan/loader"
    ln -sf ../lib/libvulkan.so.1 "$TOOLS/vulkan/loader/"
    export LD_LIBRARY_PATH=$TOOLS/vulkan/loader${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    VK_ICD_FILENAMES=$(echo "$TOOLS"/vulkan/share/vulkan/icd.d/lvp_icd.*.json)
    export VK_ICD_FILENAMES
  else
    apt_install libvulkan1 mesa-vulkan-drivers || fail "a GPU or a software Vulkan driver is needed"
  fi
}

need_chromium() {
  local name
  for name in "${CHROMIUM:-chromium}" chromium-browser google-chrome \
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
    CHROMIUM=$(command -v "$name") && export CHROMIUM && return
  done
  apt_install chromium || fail "Chromium or Chrome is needed; set CHROMIUM to its path"
  CHROMIUM=$(command -v chromium) && export CHROMIUM
}

need_firefox() {
  FIREFOX=$(command -v "${FIREFOX:-firefox}" || command -v firefox-esr) ||
    { apt_install firefox-esr && FIREFOX=$(command -v firefox-esr); } ||
    fail "Firefox is needed; set FIREFOX to its path"
  export FIREFOX
}

# The proxy's test runs the official client.
need_openai() {
  conda_install python python=3.12 openai mypy && PATH=$TOOLS/python/bin:$PATH && return
  python3 -c "import openai" || fail "Python with the openai package is needed; run: pip install openai"
}

# The tests of remote solvers talk to llama.cpp's server.
find_llama_server() {
  has llama-server && return
  conda_install llama 'llama.cpp=*=cpu*' && PATH=$PATH:$TOOLS/llama/bin
}

# need_packages FOLDER
need_packages() {
  if ! has npm; then
    conda_install node nodejs || apt_install nodejs npm || fail "Node.js 20 or later is needed"
    PATH=$TOOLS/node/bin:$PATH
  fi
  [ "$1/node_modules/.package-lock.json" -nt "$1/package-lock.json" ] ||
    npm ci --prefix "$1" --ignore-scripts --no-audit --no-fund
}
