// Entering and forgetting the token.
import { address, go } from "./address.js";
import { adoptToken, forgetToken, Refusal, storedToken } from "./api.js";
import { makeForm } from "./controls.js";
import { h } from "./dom.js";
import { action, attempt } from "./parts.js";

const UNKNOWN = "The daemon does not know this token.";

/** @param {Texts} values */
async function adopt({ token, lasting }) {
  if (!/^[!-~]+$/.test(token.trim()))
    throw new Error("A token is one word of ASCII: the last on its line of the token file.");
  await adoptToken(token.trim(), Boolean(lasting)).catch((error) => {
    throw error instanceof Refusal && error.status === 401 ? new Error(UNKNOWN) : error;
  });
  go(location.hash);
}

/** @param {boolean} refused the form stands in for a view, which it shows once it has a token */
export function tokenForm(refused) {
  const outcome = h("div");
  const token = h("input", { name: "token", type: "password", size: 40, required: true });
  const [without, having] = refused
    ? ["This daemon needs a token.", "The daemon no longer knows the token in use."]
    : ["No token is in use. Only a daemon with --token-file needs one.", "A token is in use."];

  token.autofocus = true;
  token.autocomplete = "current-password";
  return [
    h("h1", {}, "Token"),
    h("p", {}, storedToken() ? having : without),
    makeForm(
      "fields",
      (values) => attempt(outcome, () => adopt(values)),
      h("label", {}, h("span", {}, "Token"), token),
      h("label", "check", h("input", { name: "lasting", type: "checkbox" }), "Keep after this tab"),
      h("button", "primary", "Use token"),
      storedToken() &&
        action("Forget token", async () => {
          forgetToken();
          go(address("token"));
        }),
    ),
    outcome,
  ];
}

/** @param {import("./address.js").Visit} visit */
export async function showToken({ root }) {
  root.append(...tokenForm(false));
}
