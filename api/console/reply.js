// Runs a request, and reads its reply in any of the three forms: JSON, raw bytes and events.
import { ServerError, send } from "./api.js";
import { parseReply } from "./json.js";

/** Past this, drawing a reply would stall the page. */
const MOST_BYTES = 32 << 20;

/** @typedef {{reply: Reply | null, body: Blob}} Outcome `reply` is null if it is too large. */

/**
 * Yields each event's lines.
 * @param {Response} response
 */
async function* events(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  while (reader) {
    const { value, done } = await reader.read();
    if (done) return;
    const parts = (pending + value).split("\n\n");
    pending = parts.pop() ?? "";
    yield* parts;
  }
}

/**
 * Adds a step's outputs to those before, along a first axis, as a loop that does not stream does.
 * @param {Tensor[]} stacks
 * @param {Tensor[]} outputs
 */
function stack(stacks, outputs) {
  outputs.forEach((output, index) => {
    stacks[index] ??= { ...output, shape: [0, ...output.shape], data: output.data && [] };
    stacks[index].shape[0]++;
    for (const element of output.data ?? []) stacks[index].data?.push(element);
  });
}

/**
 * @param {Response} response
 * @param {(sofar: Reply) => void} onStep
 * @returns {Promise<Outcome>}
 */
async function readEvents(response, onStep) {
  /** @type {Tensor[]} */
  const stacks = [];
  const kept = [];
  let bytes = 0;
  for await (const event of events(response)) {
    const name = /^event: (.*)/m.exec(event)?.[1];
    if (!name) continue;
    const data = parseReply(event.slice(event.indexOf("data: ") + "data: ".length));
    kept.push(event, "\n\n");
    bytes += event.length;
    if (bytes > MOST_BYTES) throw new Error("the loop has sent more than the console can show");
    if (name === "error") throw new ServerError(response.status, data);
    if (name === "done") {
      return { reply: { ...data, outputs: [...stacks, ...data.outputs] }, body: new Blob(kept) };
    }
    stack(stacks, data.outputs);
    onStep({ outputs: stacks, steps: data.step + 1 });
  }
  throw new Error("the connection closed before the loop ended");
}

/**
 * @param {string} path
 * @param {string} text Sent exactly as it is.
 * @param {AbortSignal} signal
 * @param {(sofar: Reply) => void} onStep
 * @returns {Promise<Outcome>}
 */
export async function run(path, text, signal, onStep) {
  const response = await send(path, { method: "POST", body: text, signal });
  if (response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
    return readEvents(response, onStep);
  }
  const body = await response.blob();
  const length = Number(response.headers.get("Inference-Header-Content-Length") ?? body.size);
  const reply = length > MOST_BYTES ? null : parseReply(await body.slice(0, length).text());
  return { reply, body };
}
