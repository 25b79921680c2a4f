// Not a module, so that it runs before the first paint. The system's theme holds until the user picks the other.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");
  const current = () => localStorage.getItem("theme") ?? systemTheme();
  const other = () => (current() === "dark" ? "light" : "dark");

  const apply = () => {
    document.documentElement.dataset.theme = current();
    const button = document.getElementById("theme");
    if (button) button.textContent = other() === "dark" ? "Dark theme" : "Light theme";
  };

  const toggle = () => {
    if (other() === systemTheme()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", other());
    apply();
  };

  apply();
  system.addEventListener("change", apply);
  addEventListener("DOMContentLoaded", () => {
    document.getElementById("theme").onclick = toggle;
    apply();
  });
}
