// The light or dark theme. It follows the system's setting until the user chooses the other one.

import { iconButton } from "../core/ui.js";

const KEY = "stepwell.theme";
const root = document.documentElement;
const systemTheme = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

export function restoreTheme() {
  root.dataset.theme = localStorage.getItem(KEY) ?? "";
}

export function themeToggle() {
  return iconButton("moon", "Switch between light and dark", () => {
    const other = (root.dataset.theme || systemTheme()) === "dark" ? "light" : "dark";
    if (other === systemTheme()) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, other);
    restoreTheme();
  });
}
