import start from "./files.js";

// A rejection alone would never reach whoever waits for this worker.
start().catch((error) => setTimeout(() => { throw error; }));
