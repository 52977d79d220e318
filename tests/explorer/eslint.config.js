// ESLint runs from the repository's root, so that it reaches both the page and its tests.

import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      // A member's name is anyone's text, so nothing may be parsed as markup.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  },
  { files: ["engine/server/explorer/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["tests/explorer/*.js"], languageOptions: { globals: globals.node } },
];
