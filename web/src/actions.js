// Closing, muting and answering incidents. Each says what it will do before it does it.

import { post } from "./api.js";
import { h, render } from "./shared/dom.js";
import { listed } from "./shared/format.js";

/** @import { Child } from "./shared/dom.js" */
/** @import { Context } from "./main.js" */
/** @import { Alarm, Incident } from "./shared/types.js" */

const MUTE_SPANS = { "30m": "30 minutes", "2h": "2 hours", "8h": "8 hours", "1d": "1 day", "7d": "1 week" };

/**
 * @param {Context} context
 * @param {Alarm} alarm
 */
export function closeButton(context, alarm) {
  const effect =
    alarm.kind === "silence"
      ? "These sensors raise no other silence alarm until they have reported again."
      : "What its sensors read now becomes their normal. Left open, it ends by itself if they go back to the old one.";
  return action(context, "button.primary", "Close alarm", [h("h2", {}, "Close this alarm?"), h("p", {}, effect)], () =>
    post(["alarms", alarm.id, "close"]),
  );
}

/**
 * @param {Context} context
 * @param {string} network
 * @param {string[]} nodes none is the whole network
 * @param {boolean} muted
 */
export function muteButton(context, network, nodes, muted) {
  const subject = nodes.length > 0 ? listed(nodes, "and") : `all of ${network}`;
  const afterwards = "is still changed gets its alarm.";
  const scope = nodes.length > 0 ? { nodes } : {};
  if (muted) {
    const question = [h("h2", {}, `Unmute ${subject}?`), h("p", {}, `Whatever ${afterwards}`)];
    return action(context, "button", "Unmute", question, () => post(["networks", network, "unmute"], scope));
  }
  const spans = Object.entries(MUTE_SPANS).map(([value, text]) => h("option", { value }, text));
  const question = [
    h("h2", {}, `Mute ${subject}?`),
    h("p", {}, `For maintenance: the sensors raise nothing meanwhile. Afterwards, whatever ${afterwards}`),
    h("label", {}, "For ", h("select", { name: "span" }, spans)),
  ];
  return action(context, "button", "Mute", question, (form) =>
    post(["networks", network, "mute"], { ...scope, for: form.get("span") }),
  );
}

/**
 * @param {Context} context
 * @param {Incident} incident
 */
export function incidentButtons(context, { id, state, severity, acknowledged, expected }) {
  /** @type {(verb: string, route: string, title: string, effect: string) => Child} */
  const withNote = (verb, route, title, effect) => {
    const note = h("label", {}, "Note ", h("input", { name: "note", maxlength: 250 }));
    return action(context, "button", verb, [h("h2", {}, title), h("p", {}, effect), note], (form) =>
      post(["incidents", id, route], { note: form.get("note") || undefined }),
    );
  };
  const likeOf = "It is closed, and changes like it, up to about this size, will notify nobody.";
  return [
    state === "open" &&
      !acknowledged &&
      withNote("Acknowledge", "acknowledge", `Acknowledge ${id}?`, "It stays open, and its reminders stop."),
    severity !== "info" && !expected && withNote("Expected", "expected", `Was ${id} expected?`, likeOf),
  ];
}

/** @param {Context} context */
export const readOnlyNote = ({ session }) =>
  session.scope !== "admin" && h("span.note", {}, "Closing and muting need an admin token.");

/**
 * A button that asks, then acts. A failure is shown in the dialog, which stays for another try.
 * @param {Context} context
 * @param {string} selector
 * @param {string} verb
 * @param {Child} question
 * @param {(form: FormData) => Promise<unknown>} act
 */
function action(context, selector, verb, question, act) {
  const onclick = () => {
    const dialog = document.body.appendChild(document.createElement("dialog"));
    const onsubmit = async (/** @type {SubmitEvent} */ event) => {
      event.preventDefault();
      try {
        await act(new FormData(/** @type {HTMLFormElement} */ (event.target)));
        dialog.close();
        context.reload();
      } catch (error) {
        draw(`That failed: ${/** @type {Error} */ (error).message}.`);
      }
    };
    const draw = (/** @type {string} */ problem) =>
      render(
        dialog,
        h(
          "form",
          { onsubmit },
          question,
          h("p.problem", { role: "alert" }, problem),
          h(
            "div.actions",
            {},
            h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
            h("button.primary", {}, verb),
          ),
        ),
      );
    draw("");
    dialog.ariaLabel = verb;
    dialog.onclose = () => dialog.remove();
    dialog.showModal();
  };
  return context.session.scope === "admin" && h(selector, { type: "button", onclick }, verb);
}
