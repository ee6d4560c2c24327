// Requests to the server that sent this page, and their errors.
import { el } from "./dom.js";
import { parseReply } from "./json.js";
import { askForKey, currentKey } from "./key.js";

/** The server's root, with whatever prefix a proxy gives it. */
export const ROOT = new URL("..", import.meta.url).href;

export class ServerError extends Error {
  /**
   * @param {number} status
   * @param {{error: string, code?: string, field?: string}} body
   */
  constructor(status, body) {
    super(body.error);
    this.status = status;
    this.code = body.code ?? "";
    this.field = body.field ?? "";
  }
}

/** @param {Response} response */
async function errorOf(response) {
  const body = await response.json().catch(() => null);
  const fallback = { error: `the reply was ${response.status}, and not tensorpost's` };
  return new ServerError(response.status, typeof body?.error === "string" ? body : fallback);
}

/**
 * @param {"tensors" | "models" | "ops"} kind
 * @param {string} name
 */
export function pathOf(kind, name) {
  if (name === "." || name === "..") throw new Error(`a browser cannot put "${name}" in a URL`);
  return `v1/${kind}/${encodeURIComponent(name)}`;
}

/**
 * Throws unless the reply is a success.
 * @param {string} path
 * @param {RequestInit} options
 */
export async function send(path, options = {}) {
  const key = currentKey();
  const headers = new Headers(key ? { Authorization: `Bearer ${key}` } : {});
  const response = await fetch(ROOT + path, { ...options, headers, cache: "no-store" }).catch(
    (cause) => {
      throw options.signal?.aborted ? cause : new Error(`the server at ${ROOT} does not answer`);
    },
  );
  if (response.ok) return response;
  const error = await errorOf(response);
  if (response.status === 401 && key === currentKey()) {
    askForKey(key ? "The server does not know that key." : "This server needs a key.");
  }
  throw error;
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
export async function call(path, options = {}) {
  return parseReply(await (await send(path, options)).text());
}

/** @returns {Promise<StoredTensor[]>} */
export async function listTensors() {
  return (await call("v1/tensors")).tensors;
}

/** @returns {Promise<Model[]>} */
export async function listModels() {
  return (await call("v1/models")).models;
}

/** @param {unknown} error */
export function errorView(error) {
  const message = error instanceof Error ? error.message : String(error);
  const known = error instanceof ServerError ? error : null;
  const title = el("strong", {}, known ? `${known.status} ${known.code}` : "Error");
  const field = known?.field && el("code", { class: "field" }, known.field);
  const head = el("div", { class: "row" }, title, field);
  return el("div", { class: "error", role: "alert" }, head, el("p", {}, message));
}
