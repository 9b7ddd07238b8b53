// Calls to the gateway. The token lives only as long as the tab.

import { byId } from "./page.js";

export async function api(method, path, body) {
  const headers = body === undefined || body instanceof Blob ? {} : { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const response = await fetch(`api/${path}`, { method, headers, body: body instanceof Blob ? body : JSON.stringify(body) });
  byId("login").hidden = response.status !== 401;
  document.querySelector("main").hidden = response.status === 401;
  const content = response.status === 204 ? null : await response.json();
  if (!response.ok) throw Object.assign(new Error(content.message), { status: response.status });
  return content;
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = byId("token").value.trim();
  byId("token").value = "";
};
