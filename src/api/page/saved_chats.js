// Conversations in the browser's storage. Each has a key of its own, so that tabs do not overwrite
// each other's, and each tab remembers which one it shows.

/**
 * @typedef {{question: string, reply: import("./reply.js").SavedReply}} SavedTurn
 * @typedef {{id: string, time: number, model: string, turns: SavedTurn[]}} Chat
 */

// Servers behind one proxy share an origin, and so its storage.
const PREFIX = `tandem-chat:${location.pathname}:`;
const MOST_CHATS = 50;

/** A browser may forbid storage, or have it full.
 * @template Value
 * @param {() => Value} action */
function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

export const newChatId = () => `${Date.now()}-${Math.random().toString(36).slice(2)}`;

/** The newest first.
 * @returns {Chat[]} */
export function savedChats() {
  const keys = (attempt(() => Object.keys(localStorage)) ?? []).filter((key) => key.startsWith(PREFIX));
  const chats = keys.map((key) => attempt(() => JSON.parse(localStorage.getItem(key) ?? "")));
  return chats.filter((chat) => chat?.turns?.length).sort((a, b) => b.time - a.time);
}

/** @param {string} id */
export function deleteChat(id) {
  attempt(() => localStorage.removeItem(PREFIX + id));
}

/** Returns whether the browser took it.
 * @param {Chat} chat */
export function saveChat(chat) {
  const saved = attempt(() => {
    localStorage.setItem(PREFIX + chat.id, JSON.stringify(chat));
    return true;
  });
  for (const old of savedChats().slice(MOST_CHATS)) deleteChat(old.id);
  return saved ?? false;
}

/** @param {string} id */
export function setShownChat(id) {
  attempt(() => sessionStorage.setItem(PREFIX, id));
}

export const shownChat = () => attempt(() => sessionStorage.getItem(PREFIX)) ?? "";
