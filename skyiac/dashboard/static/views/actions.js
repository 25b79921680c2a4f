// Cancelling a job, and changing its priority.

import { jobPath, post } from "../api.js";
import { h, update } from "../dom.js";
import { problem } from "./parts.js";

const TOAST_MILLISECONDS = 5000;
let toastTimer;

/** Renders a job's actions. They send `origin`, so that none reaches a job with the same id in a later queue. */
export function jobActions(cluster, job, { origin, has_actions }) {
  if (!has_actions || job.ended_at || ["CANCELLING", "UNKNOWN"].includes(job.status)) return [];
  const pathOf = (action) => `${jobPath(cluster, job.id)}/${action}?queue=${origin.queue}`;
  const button = (selector, text, label, onclick) =>
    h(selector, { type: "button", "aria-label": label, onclick }, text);
  return [
    button("button", "Priority", `Priority of job ${job.id}`, () => reprioritize(pathOf("priority"), job)),
    button("button.danger", "Cancel", `Cancel job ${job.id}`, () => cancel(pathOf("cancel"), job)),
  ];
}

const titleOf = (job) => `job ${job.id}${job.name ? ` (${job.name})` : ""}`;

function cancel(path, job) {
  ask({
    title: `Cancel ${titleOf(job)}?`,
    body: h("p", "If it has started, it gets SIGTERM, and SIGKILL once its grace has passed. It will not run again."),
    buttons: [h("button", { type: "button", autofocus: true }, "Keep it"), h("button.primary.danger", "Cancel job")],
    act: async () => {
      const { cancelled } = await post(path);
      return cancelled.length ? `Cancelled job ${job.id}.` : `Job ${job.id} had ended already.`;
    },
  });
}

function reprioritize(path, job) {
  const limits = { type: "number", min: 0, max: 1000, step: 1, required: true };
  const input = h("input", { ...limits, value: Math.round(job.priority), autofocus: true });
  ask({
    title: `Priority of ${titleOf(job)}`,
    body: h("label", "From 0 to 1000. Lower runs first.", input),
    buttons: [h("button", { type: "button" }, "Close"), h("button.primary", "Save")],
    act: async () => {
      await post(path, { priority: input.valueAsNumber });
      return `Job ${job.id} now has priority ${input.valueAsNumber}.`;
    },
  });
  input.select();
}

/** A dialog that stays open, and says why, if `act` fails. */
function ask({ title, body, buttons: [refuse, agree], act }) {
  const failure = h("div");
  const onsubmit = async (event) => {
    event.preventDefault();
    if (agree.ariaBusy) return;
    agree.ariaBusy = "true";
    try {
      toast(await act());
      dialog.close();
      dispatchEvent(new Event("refresh"));
    } catch (error) {
      update(failure, problem(error));
    }
    agree.ariaBusy = null;
  };
  const form = h("form", { onsubmit }, h("h2", title), body, failure, h("footer", refuse, agree));
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  refuse.onclick = () => dialog.close();
  document.body.append(dialog);
  dialog.showModal();
}

function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), TOAST_MILLISECONDS);
}
