// Adds the token to the address that was asked for. The server swaps it for a cookie.
const address = new URL(location.href);
const field = /** @type {HTMLInputElement} */ (document.getElementById("token"));

document.getElementById("refused")?.toggleAttribute("hidden", !address.searchParams.has("token"));
field.focus();
field.form?.addEventListener("submit", (event) => {
  event.preventDefault();
  address.searchParams.set("token", field.value.trim().replace(/.*token=/, ""));
  location.replace(address);
});
