// Follows a job's log into an element. The server decides which lines are shown, and sends them as plain text.

import { OFFLINE, openSocket } from "./api.js";
import { h } from "./dom.js";

const RETRY_MILLISECONDS = 3000;

export class LogFollower {
  /** `connecting`, `live`, `ended` or `broken`, which comes with an `error`. */
  state = "connecting";
  error = null;
  #element;
  #path;
  #query;
  #onChange;
  #socket;
  #retry;
  /** The elements of each rank's whole lines, oldest first. */
  #lines;
  #omission = h("div.omission");

  constructor(element, path, query, onChange) {
    [this.#element, this.#path, this.#query, this.#onChange] = [element, path, query, onChange];
    this.#connect();
  }

  close() {
    clearTimeout(this.#retry);
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
  }

  #connect() {
    let isFirst = true;
    this.#socket = openSocket(this.#path, this.#query);
    this.#socket.onclose = () => this.#fail(OFFLINE);
    this.#socket.onmessage = ({ data }) => {
      const { end, error, ...changes } = JSON.parse(data);
      if (error) return this.#fail(error);
      if (isFirst) this.#clear(); // Each connection starts with the log's tail.
      isFirst = false;
      this.#apply(changes);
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
    this.#lines = {};
  }

  /** The element holds the notice of what is left out, whole lines, and last those that are still being written. */
  #apply({ lines, kept, omission, partial }) {
    const element = this.#element;
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 24;
    const added = new DocumentFragment();
    for (const [rank, text] of lines) (this.#lines[rank] ??= []).push(added.appendChild(h("div", `${text}\n`)));
    element.lastChild.before(added);
    for (const [rank, own] of Object.entries(this.#lines)) {
      for (const line of own.splice(0, own.length - kept[rank])) line.remove();
    }
    if (omission) {
      this.#omission.textContent = `${omission}\n`;
      element.prepend(this.#omission);
    }
    element.lastChild.data = partial.join("\n");
    if (isAtEnd) element.scrollTop = element.scrollHeight;
  }
}
