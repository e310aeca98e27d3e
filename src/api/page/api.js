// Requests to the server. URLs are relative, so that a proxy may add a prefix.

/**
 * @typedef {{index: number, function?: {name?: string, arguments?: string}}} CallDelta
 * @typedef {{content?: string | null, reasoning_content?: string | null, tool_calls?: CallDelta[]}} Delta
 * @typedef {{delta: Delta, drafted?: boolean, finish_reason: string | null}} Choice
 * @typedef {{completion_tokens: number, completion_tokens_details?: {accepted_prediction_tokens: number}}} Usage
 * @typedef {{choices: Choice[], usage?: Usage | null}} Chunk
 * @typedef {{role: string, content: string}} Message
 */

const POLL_TIMEOUT_MS = 5000;

export class ApiError extends Error {
  /** @param {string} message */
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

/** @param {string} path
 * @param {RequestInit} options */
async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new ApiError("The server cannot be reached.");
  });
  if (response.ok) return response;
  // OpenAI's form, TGI's, or whatever a proxy says.
  const error = (await response.json().catch(() => null))?.error;
  const message = error?.message ?? error ?? (response.statusText || "The request failed");
  throw new ApiError(`${message} (HTTP ${response.status})`, response.status);
}

/** @param {string} path */
export function get(path) {
  const timeout = new AbortController();
  setTimeout(() => timeout.abort(), POLL_TIMEOUT_MS);
  return request(path, { cache: "no-store", signal: timeout.signal });
}

/** @param {object} fields
 * @param {string} key
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Chunk>} */
export async function* streamChat(fields, key, signal) {
  const stream_options = { include_usage: true, include_drafted: true };
  const response = await request("v1/chat/completions", {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
    body: JSON.stringify({ ...fields, stream: true, stream_options }),
    signal,
  });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const piece = await reader?.read().catch(() => null);
    if (!piece || piece.done) throw new ApiError("The connection was lost before the reply ended.");
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (!line.startsWith("data:")) continue;
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new ApiError(chunk.error.message);
      yield chunk;
    }
  }
}
