// Keeps the page current. The address after # names the job on show.

import { api } from "./api.js";
import { showModels } from "./ask.js";
import { followJob } from "./job.js";
import { showOutage, showService } from "./service.js";

const REFRESH_MS = 700;

async function refresh() {
  try {
    const [status, models] = await Promise.all([api("GET", "status"), api("GET", "models")]);
    showService(status);
    await showModels(models);
  } catch (error) {
    showOutage(error);
  }
}

window.onhashchange = () => followJob(location.hash.slice(1));
await refresh();
window.onhashchange();
for (;;) {
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
  if (!document.hidden) await refresh();
}
