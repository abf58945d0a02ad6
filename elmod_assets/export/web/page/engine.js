// Loading the model into wllama, from files that the page has fetched. wllama itself fetches nothing.

import model from "./model.js";
import { Wllama } from "./wllama.js";

// Stop takes effect between batches, so a long prompt is read in small ones.
const BATCH = 32;

function create(wasm, compatCode) {
  // Its own cache is not used, and would refuse to start over plain HTTP.
  const wllama = new Wllama({ default: wasm }, { cacheManager: {}, logger: { ...console, debug() {} } });
  wllama.setCompat({ wasm, worker: { code: compatCode } }); // the default is a CDN
  return wllama;
}

const build = create(".").getWorkerResources().compat ? model.compat : model.standard;

export const MAX_BYTES = build.maxBytes;

/** What this browser needs: the model's parts, then the build of wllama that suits it. */
export const FILES = [...model.parts, ...build.files];

/** Takes a Blob for each of FILES, and returns wllama with the model in it. */
export async function load(blobs) {
  const [wasm, compatCode] = blobs.slice(model.parts.length);
  const address = URL.createObjectURL(new Blob([wasm], { type: "application/wasm" }));
  const wllama = create(address, await compatCode?.text());
  try {
    await wllama.loadModel(blobs.slice(0, model.parts.length), {
      n_ctx: model.context,
      n_batch: BATCH,
      n_ubatch: BATCH,
      n_parallel: 1,
      n_gpu_layers: 0, // only the CPU's results have been compared with llama.cpp's
      skip_chat_parsing: true, // or text that looks like reasoning or a tool call is left out of a reply
    });
    // loadModel also returns when llama.cpp has failed.
    if (!wllama.getLoadedContextInfo().success) throw new Error("llama.cpp gave up");
    return wllama;
  } catch (error) {
    await wllama.exit();
    throw new Error(
      `The model cannot be loaded (${error.message ?? error}); close other tabs, update the browser, or export a smaller model.`,
    );
  } finally {
    URL.revokeObjectURL(address);
  }
}
