import js from "@eslint/js";
import globals from "globals";

const MARKUP = /^(innerHTML|outerHTML|insertAdjacentHTML|setHTMLUnsafe|srcdoc|write)$/;

export default [
  js.configs.recommended,
  {
    languageOptions: { ecmaVersion: 2022, globals: { ...globals.browser, Chart: "readonly" } },
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "max-lines-per-function": ["error", 60],
      "no-eval": "error",
      "no-restricted-syntax": [
        "error",
        { selector: `Identifier[name=${MARKUP}]`, message: "Users' text must stay text: use h()." },
      ],
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];
