// Keeping the page and its large files on the device. Browsers allow it only over HTTPS and on localhost.

const CACHE = `elmod downloads ${new URL(".", location.href)}`;

/** Returns whether the page will open offline. `onRenewed` is called once a new edition of it is in charge. */
export async function keepPage(onRenewed) {
  try {
    navigator.serviceWorker.addEventListener("controllerchange", onRenewed);
    const registration = await navigator.serviceWorker.register("service-worker.js");
    registration.update().catch(console.info); // looks for a newer export, which fails offline
    const worker = registration.active ?? registration.waiting ?? registration.installing;
    while (!["activated", "redundant"].includes(worker.state)) {
      await new Promise((resolve) => worker.addEventListener("statechange", resolve, { once: true }));
    }
    return worker.state === "activated";
  } catch {
    return false;
  }
}

async function openCache() {
  try {
    return await caches.open(CACHE);
  } catch {
    return null;
  }
}

export function bytesOf(files) {
  return files.reduce((sum, file) => sum + file.bytes, 0);
}

/** Returns those of the files that are not on the device. */
export async function lacking(files) {
  const cache = await openCache();
  const stored = await Promise.all(files.map((file) => cache?.match(file.url)));
  return files.filter((_, number) => !stored[number]);
}

async function sha256(blob) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", await blob.arrayBuffer()));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

async function download(file, onBytes) {
  const name = file.url.split("?")[0];
  const counter = new TransformStream({
    transform(chunk, output) {
      onBytes(chunk.length);
      output.enqueue(chunk);
    },
  });
  try {
    const response = await fetch(file.url, { cache: "no-store" });
    if (!response.ok) throw new Error(`status ${response.status}`);
    const blob = await new Response(response.body.pipeThrough(counter)).blob();
    if (blob.size !== file.bytes) throw new Error(`it has ${blob.size} bytes instead of ${file.bytes}`);
    // Plain HTTP has no crypto.subtle, but no cache either in which a bad file would stay.
    if (crypto.subtle && (await sha256(blob)) !== file.sha256) throw new Error("its checksum is wrong");
    return blob;
  } catch (error) {
    throw new Error(`${name} cannot be downloaded (${error.message}); check the connection and the server, and reload the page.`);
  }
}

async function dropOthers(cache, files) {
  const wanted = files.map((file) => new URL(file.url, location.href).href);
  for (const request of await cache.keys()) {
    if (!wanted.includes(request.url)) await cache.delete(request);
  }
}

/** Returns a Blob for each file. It is on the disk, or in memory if the browser has no room to keep it. */
export async function obtain(files, onBytes) {
  const cache = await openCache();
  if (cache) await dropOthers(cache, files);
  const blobs = [];
  for (const file of files) {
    let fresh;
    if (!(await cache?.match(file.url))) {
      fresh = await download(file, onBytes);
      await cache?.put(file.url, new Response(fresh)).catch(console.warn);
    }
    const stored = await cache?.match(file.url);
    blobs.push(stored ? await stored.blob() : fresh);
  }
  return blobs;
}
