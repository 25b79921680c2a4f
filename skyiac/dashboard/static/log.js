// Follows a job's log into an element, as a terminal would show it, and as text alone.

import { OFFLINE } from "./api.js";

const MOST_CHARACTERS = 500_000;
const LONGEST_LINE = 20_000;
const RETRY_MILLISECONDS = 3000;
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])/g;
const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;

/** A progress bar redraws its line after a carriage return, so only its last drawing counts. */
function lastDrawing(line) {
  let end = line.length;
  while (line[end - 1] === "\r") end -= 1;
  return line.slice(line.lastIndexOf("\r", end - 1) + 1);
}

const shown = (line) => lastDrawing(line).slice(0, LONGEST_LINE).replace(ESCAPES, "").replace(CONTROLS, "");

export class LogFollower {
  /** `connecting`, `live`, `ended` or `broken`, which comes with an `error`. */
  state = "connecting";
  error = null;
  #element;
  #path;
  #onChange;
  #socket;
  #retry;
  #unfinished = "";
  #characters = 0;

  constructor(element, path, onChange) {
    [this.#element, this.#path, this.#onChange] = [element, path, onChange];
    this.#connect();
  }

  close() {
    clearTimeout(this.#retry);
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
  }

  #connect() {
    let isFirst = true;
    this.#socket = new WebSocket(`ws://${location.host}${this.#path}`);
    this.#socket.onclose = () => this.#fail(OFFLINE);
    this.#socket.onmessage = ({ data }) => {
      const { text, end, error } = JSON.parse(data);
      if (error) return this.#fail(error);
      if (isFirst) this.#clear(); // Each connection starts with the log's tail.
      isFirst = false;
      this.#append(text.slice(-MOST_CHARACTERS));
      if (end) this.close();
      this.#become(end ? "ended" : "live", null);
    };
  }

  #fail(error) {
    this.close();
    this.#retry = setTimeout(() => this.#connect(), RETRY_MILLISECONDS);
    this.#become("broken", error);
  }

  #become(state, error) {
    if (state === this.state && !error) return;
    Object.assign(this, { state, error });
    this.#onChange();
  }

  #clear() {
    this.#element.replaceChildren(new Text());
    [this.#unfinished, this.#characters] = ["", 0];
  }

  /** The element holds blocks of whole lines, and last the line that is still being written. */
  #append(text) {
    const element = this.#element;
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 24;
    const lines = (this.#unfinished + text).split("\n");
    this.#unfinished = lastDrawing(lines.pop()).slice(0, LONGEST_LINE);
    if (lines.length) {
      const block = document.createElement("div");
      block.textContent = lines.map((line) => `${shown(line)}\n`).join("");
      this.#characters += block.textContent.length;
      element.lastChild.before(block);
    }
    element.lastChild.data = shown(this.#unfinished);
    while (this.#characters > MOST_CHARACTERS && element.childElementCount > 1) {
      this.#characters -= element.firstChild.textContent.length;
      element.firstChild.remove();
    }
    if (isAtEnd) element.scrollTop = element.scrollHeight;
  }
}
