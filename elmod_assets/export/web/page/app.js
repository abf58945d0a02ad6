// The page's controls. Text from the user or the model is only ever set as textContent.

import { Conversation } from "./conversation.js";
import { FILES, MAX_BYTES, load } from "./engine.js";
import model from "./model.js";
import { bytesOf, keepPage, lacking, obtain } from "./offline.js";

const ENDS = { aborted: "stopped", length: "cut off at the limit" };
const element = (id) => document.getElementById(id);
const scroller = document.querySelector("main");
let started = false;
let reloading = false;
let conversation;
let stopper = null; // set while a reply is being written

function size(bytes) {
  return bytes < 1e9 ? `${Math.ceil(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}

function add(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function describe() {
  const count = new Intl.NumberFormat("en", { notation: "compact" }).format(model.parameters);
  element("size").textContent = `${count} parameters`;
  const kind = model.chat
    ? "This model runs on your device"
    : "This is a base model: it continues a text, and answers no questions. It runs on your device";
  element("about").textContent = `${kind}, and nothing that you write leaves it. What it writes can be false.`;
  element("memory").textContent =
    `It takes ${size(model.memoryBytes)} of memory. In this browser the page can load models of up to ` +
    `${size(MAX_BYTES)}, and a phone may allow much less.`;
  element("text").placeholder = model.chat ? "Message" : "The start of a text";
  element("new").textContent = model.chat ? "New chat" : "Clear";
  element("system-label").hidden = !model.chat;
}

async function offerStart() {
  if (model.memoryBytes > MAX_BYTES) {
    element("problem").textContent = "The model is too large for this browser; use a recent Chrome, but not on iOS, or export a smaller one.";
    return;
  }
  const bytes = bytesOf(await lacking(FILES));
  element("start").textContent = bytes ? `Download ${size(bytes)} and start` : "Start";
  element("start").hidden = false;
}

function offlineNote(kept) {
  if (kept) return "Works offline";
  return isSecureContext ? "Not kept for offline use: the browser refused to store it" : "Offline use and threads need HTTPS";
}

async function start(pageKept) {
  started = true;
  element("start").hidden = true;
  element("problem").textContent = "";
  const progress = element("progress");
  const total = bytesOf(await lacking(FILES));
  let done = 0;
  try {
    navigator.storage?.persist?.();
    const blobs = await obtain(FILES, (bytes) => {
      done += bytes;
      Object.assign(progress, { hidden: false, max: total, value: done });
      element("status").textContent = `${size(done)} of ${size(total)}`;
    });
    element("status").textContent = "Loading the model…";
    const wllama = await load(blobs);
    conversation = new Conversation(wllama, () => load(blobs));
    const kept = pageKept && !(await lacking(FILES)).length;
    const threads = wllama.getNumThreads();
    element("status").textContent = `${offlineNote(kept)} · ${threads} ${threads === 1 ? "thread" : "threads"}`;
    for (const id of ["composer", "new", "settings"]) element(id).hidden = false;
    element("memory").hidden = true;
  } catch (error) {
    started = false;
    element("status").textContent = "";
    element("problem").textContent = error.message;
    await offerStart();
  }
  progress.hidden = true;
}

function figures({ tokens, rate, end, forgotten }) {
  const parts = [`${tokens} ${tokens === 1 ? "token" : "tokens"}`];
  if (rate) parts.push(`${rate.toFixed(1)} tokens/s`);
  if (ENDS[end]) parts.push(ENDS[end]);
  if (forgotten) parts.push("earlier turns forgotten");
  return parts.join(" · ");
}

/** Adds the text and an empty reply to the log. Returns their elements, and a function that shows the reply. */
function addExchange(text) {
  const log = element("log");
  const own = model.chat ? [add(log, "div", "user", text)] : [];
  const bubble = add(log, "div", "reply");
  const note = add(log, "small", "");
  if (!model.chat) add(bubble, "span", "opening", text);
  const written = bubble.appendChild(new Text());
  scroller.scrollTop = scroller.scrollHeight;
  function show(reply) {
    const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    written.textContent = reply.text;
    note.textContent = figures(reply);
    if (following) scroller.scrollTop = scroller.scrollHeight;
  }
  return { elements: [...own, bubble, note], show };
}

function setWriting(writing) {
  stopper = writing ? new AbortController() : null;
  element("send").hidden = writing;
  element("stop").hidden = !writing;
  element("stop").disabled = false;
  element("new").disabled = writing;
  element("log").setAttribute("aria-busy", writing); // a screen reader waits for the whole reply
}

async function send() {
  const text = element("text").value.trim();
  if (!text || stopper) return;
  element("text").value = "";
  element("problem").textContent = "";
  const { elements, show } = addExchange(text);
  setWriting(true);
  const settings = { system: element("system").value.trim(), temperature: element("temperature").valueAsNumber };
  try {
    show(await conversation.answer(text, { ...settings, signal: stopper.signal, show }));
  } catch (error) {
    for (const added of elements) added.remove();
    element("text").value ||= text;
    element("problem").textContent = error.message;
  }
  setWriting(false);
}

element("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  send();
});
element("text").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  element("composer").requestSubmit();
});
element("temperature").addEventListener("invalid", () => (element("settings").open = true));
element("stop").addEventListener("click", () => {
  element("stop").disabled = true;
  stopper.abort();
});
element("new").addEventListener("click", () => {
  conversation.turns = [];
  element("log").replaceChildren();
  element("problem").textContent = "";
});

describe();
// The first visit gains its threads by this reload, and a later one a newer export.
const pageKept = await keepPage(() => {
  if (started) return;
  reloading = true;
  location.reload();
});
element("start").addEventListener("click", () => start(pageKept));
if (!reloading) await offerStart();
