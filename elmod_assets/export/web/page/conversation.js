// A conversation with the loaded model. A base model has no turns, and continues each text by itself.

import model from "./model.js";

const MAX_TOKENS = Math.min(512, Math.floor(model.context / 2));
const ROOM = model.context - MAX_TOKENS;
// llama.cpp keeps a copy of each context that it leaves, and wllama frees them only with the model.
const MAX_LEFT_BYTES = 64e6;
// A barely trained model writes bytes that are no UTF-8. wllama replaces them in a chat, and fails on them otherwise.
const ANY_TEXT = String.raw`root ::= [\x01-\uD7FF\uE000-\U0010FFFF]*`;

class TooLong extends Error {
  constructor(tokens) {
    super(`That takes ${tokens} tokens, and ${ROOM} fit; say it more briefly.`);
  }
}

/** llama.cpp would take a quoted special token for the real one. An invisible joiner keeps it text. */
function quoted(text) {
  return model.specialTokens.reduce((rest, token) => rest.replaceAll(token, `<\u2060${token.slice(1)}`), text);
}

function request(system, turns, text) {
  if (!model.chat) return { prompt: quoted(text), grammar: ANY_TEXT };
  const messages = [...(system ? [{ role: "system", content: system }] : []), ...turns, { role: "user", content: text }];
  return { messages: messages.map(({ role, content }) => ({ role, content: quoted(content) })) };
}

export class Conversation {
  turns = [];
  #inContext = 0; // tokens
  #leftBytes = 0;

  /** `reload` returns a new wllama with the same model. */
  constructor(wllama, reload) {
    this.wllama = wllama;
    this.reload = reload;
  }

  /** Calls `show` with the reply so far. The oldest turns are forgotten when the context is full. */
  async answer(text, { system, temperature, signal, show }) {
    for (let forgotten = 0; ; forgotten += 2) {
      const turns = this.turns.slice(forgotten);
      if (forgotten || !turns.length) await this.#leaveContext();
      try {
        const reply = await this.#generate({ ...request(system, turns, text), temperature, abortSignal: signal }, show);
        if (model.chat && reply.text) {
          this.turns = [...turns, { role: "user", content: text }, { role: "assistant", content: reply.text }];
        }
        return { ...reply, forgotten: forgotten > 0 };
      } catch (error) {
        if (!(error instanceof TooLong && turns.length)) throw error;
      }
    }
  }

  async #leaveContext() {
    this.#leftBytes += this.#inContext * model.bytesPerToken;
    this.#inContext = 0;
    if (this.#leftBytes < MAX_LEFT_BYTES) return;
    await this.wllama.exit();
    this.wllama = await this.reload();
    this.#leftBytes = 0;
  }

  async #generate(options, show) {
    const reply = { text: "", tokens: 0, rate: 0, end: null };
    const onData = ({ choices: [choice], prompt_progress: progress, timings }) => {
      if (timings) {
        this.#inContext = timings.cache_n + timings.prompt_n + timings.predicted_n;
        reply.tokens = timings.predicted_n;
        reply.rate = timings.predicted_per_second;
      }
      // wllama cannot count tokens beforehand, but reports their number before it reads them.
      if (progress?.total > ROOM) throw new TooLong(progress.total);
      reply.text += choice.delta?.content ?? choice.text ?? "";
      reply.end = choice.finish_reason;
      show(reply);
    };
    const all = { ...options, max_tokens: MAX_TOKENS, stream: true, return_progress: true, timings_per_token: true, onData };
    try {
      await (model.chat ? this.wllama.createChatCompletion(all) : this.wllama.createCompletion(all));
    } catch (error) {
      if (error.name === "AbortError") return { ...reply, end: "aborted" };
      if (error instanceof TooLong) throw error;
      const overflow = /\((\d+) tokens\) exceeds/.exec(error.message);
      if (overflow) throw new TooLong(overflow[1]);
      throw new Error(`The model broke off (${error.message ?? error}); send it again, or reload the page.`);
    }
    return reply;
  }
}
