// The conversation, and what the buttons and keys do to it.

import { ApiError, streamChat } from "./api.js";
import { byId, setText } from "./dom.js";
import { Reply } from "./reply.js";
import { deleteChat, newChatId, saveChat, savedChats, setShownChat, shownChat } from "./saved_chats.js";
import { watchServer } from "./server_panel.js";
import { chooseModel, chosenModel, requestFields } from "./settings.js";
import { Turn } from "./turn.js";

// Drawing competes with the model when both run on one machine.
const DRAW_PERIOD_MS = 50;
const FOLLOW_WITHIN_PX = 40;
const TITLE_LENGTH = 60;

const message = byId("message", HTMLTextAreaElement);
const scroller = byId("scroller", HTMLElement);
const keyForm = byId("key-form", HTMLFormElement);
const key = byId("key", HTMLInputElement);
const sendButton = byId("send", HTMLButtonElement);
const stopButton = byId("stop", HTMLButtonElement);
const sideButton = byId("toggle-side", HTMLButtonElement);
const tint = byId("tint", HTMLInputElement);
const chats = byId("chats", HTMLSelectElement);

/** @type {Turn[]} */
const turns = [];
/** @type {AbortController | null} */
let running = null;
let chatId = "";

function listChats() {
  const saved = savedChats();
  const options = saved.map(({ id, turns: [first] }) => new Option(first.question.slice(0, TITLE_LENGTH), id));
  const isSaved = saved.some(({ id }) => id === chatId);
  chats.replaceChildren(new Option("A new one", ""), ...options);
  chats.value = isSaved ? chatId : "";
  byId("delete-chat", HTMLButtonElement).hidden = !isSaved;
}

function save() {
  const saved = turns.map(({ question, reply }) => ({ question, reply: reply.save() }));
  if (saved.length === 0) deleteChat(chatId);
  const kept = saved.length === 0 || saveChat({ id: chatId, time: Date.now(), model: chosenModel(), turns: saved });
  setText("unsaved", kept ? "" : "This chat is not saved: the browser's storage is full or turned off.");
  listChats();
}

/** Keeps what has come of a reply that is under way. */
function interrupt() {
  if (!running || running.signal.aborted) return;
  running.abort();
  turns[turns.length - 1].reply.stopped = true;
  save();
}

/** Starts a new chat unless `id` is that of a saved one.
 * @param {string} id */
function openChat(id) {
  interrupt();
  showSide(false);
  const chat = savedChats().find((each) => each.id === id);
  chatId = chat?.id ?? newChatId();
  setShownChat(chatId);
  keepTurns(0);
  if (chat) chooseModel(chat.model);
  for (const { question, reply } of chat?.turns ?? []) {
    const turn = addTurn(question);
    turn.reply = Reply.restore(reply);
    turn.draw(false);
  }
  scroller.scrollTop = scroller.scrollHeight;
  setText("unsaved", "");
  listChats();
}

/** @param {AbortController | null} controller */
function setRunning(controller) {
  running = controller;
  if (document.activeElement === stopButton) message.focus();
  sendButton.hidden = running !== null;
  stopButton.hidden = running === null;
}

/** Follows the text, unless the user has scrolled away from its end.
 * @param {Turn} turn */
function draw(turn) {
  const follow = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < FOLLOW_WITHIN_PX;
  turn.draw(running !== null);
  if (follow) scroller.scrollTop = scroller.scrollHeight;
}

/** Answers the last turn, anew if it has a reply. */
async function generate() {
  const turn = turns[turns.length - 1];
  if (running || !turn) return;
  const controller = new AbortController();
  const reply = (turn.reply = new Reply());
  setRunning(controller);
  keyForm.hidden = true;
  message.focus();
  setText("announcer", "");
  draw(turn);
  scroller.scrollTop = scroller.scrollHeight;

  let timer = 0;
  try {
    const earlier = turns.slice(0, -1).flatMap((each) => each.messages());
    const fields = requestFields([...earlier, { role: "user", content: turn.question }]);
    for await (const chunk of streamChat(fields, key.value.trim(), controller.signal)) {
      reply.add(chunk);
      timer ||= setTimeout(() => {
        timer = 0;
        draw(turn);
      }, DRAW_PERIOD_MS);
    }
  } catch (error) {
    if (controller.signal.aborted) reply.stopped = true;
    else if (error instanceof ApiError && error.status === 401) reply.error = askForKey();
    else reply.error = error instanceof Error ? error.message : String(error);
  }
  clearTimeout(timer);
  setRunning(null);
  draw(turn);
  setText("announcer", reply.content.text);
  if (turns.includes(turn)) save();
}

/** Returns the reason. */
function askForKey() {
  const reason = key.value ? "The server refused that API key." : "This server needs an API key.";
  keyForm.hidden = false;
  key.value = "";
  key.focus();
  scroller.scrollTop = scroller.scrollHeight;
  return reason;
}

/** @param {string} question */
function addTurn(question) {
  const turn = new Turn(question, { regenerate: generate, edit: editLast });
  turns.push(turn);
  byId("turns", HTMLElement).append(turn.node);
  byId("welcome", HTMLElement).hidden = true;
  return turn;
}

/** @param {string} question */
function ask(question) {
  addTurn(question);
  generate();
}

function send() {
  if (running || !message.value.trim()) return;
  ask(message.value);
  message.value = "";
}

/** @param {number} count */
function keepTurns(count) {
  for (const turn of turns.splice(count)) turn.node.remove();
  byId("welcome", HTMLElement).hidden = count > 0;
  message.focus();
}

function editLast() {
  message.value = [turns[turns.length - 1].question, message.value].filter(Boolean).join("\n\n");
  keepTurns(turns.length - 1);
  save();
}

/** @param {boolean} open */
function showSide(open) {
  document.body.classList.toggle("side-open", open);
  sideButton.setAttribute("aria-expanded", String(open));
}

byId("composer", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  send();
});
message.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send();
});
keyForm.addEventListener("submit", (event) => {
  event.preventDefault();
  keyForm.hidden = true;
  generate();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.isComposing) return;
  if (document.body.classList.contains("side-open")) showSide(false);
  else running?.abort();
  message.focus();
});
stopButton.onclick = () => running?.abort();
sideButton.onclick = () => showSide(!document.body.classList.contains("side-open"));
byId("new-chat", HTMLButtonElement).onclick = () => openChat("");
byId("delete-chat", HTMLButtonElement).onclick = () => {
  const doomed = chatId;
  openChat("");
  deleteChat(doomed);
  listChats();
};
chats.onchange = () => openChat(chats.value);
window.addEventListener("storage", listChats);
// A reload ends the stream before it hides the page.
for (const event of ["beforeunload", "pagehide"]) window.addEventListener(event, interrupt);
for (const example of byId("examples", HTMLElement).querySelectorAll("button")) {
  example.onclick = () => ask(example.textContent ?? "");
}

// A browser may restore the switch on a reload.
const applyTint = () => document.body.classList.toggle("tinted", tint.checked);
tint.onchange = applyTint;
applyTint();
openChat(shownChat());
watchServer();
