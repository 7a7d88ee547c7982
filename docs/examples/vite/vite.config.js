export default {
  // Or copy that folder into your own public one.
  publicDir: "node_modules/h2s/packs",
  // Pre-bundling would part the library from its worker.
  optimizeDeps: { exclude: ["h2s"] },
};
