import { mountChange } from "#change";
import { mountDetails, showDetails } from "#details";
import { byId, fill } from "#dom";
import { Feed } from "#feed";
import { FlameGraph } from "#flame";
import { mountMemory } from "#memory";
import { MethodTable } from "#methods";
import { mountOverview } from "#overview";
import { mountRequests } from "#requests";
import { mountRequires } from "#requires";
import { mountStatements } from "#statements";
import { Store } from "#store";
import { mountTail } from "#tail";
import { Timeline } from "#timeline";
import { mountContents, mountTheme, mountToolbar } from "#toolbar";

/** @type {Store | undefined} */
let store;

/** @type {import("#feed").Show} */
function show(profile, afresh) {
  const { diff } = profile.header;
  if (store) {
    store.load(profile, afresh ? { range: null, metric: diff?.metric ?? store.state.metric } : {});
    if (diff) byId("change-section").scrollIntoView();
    return;
  }
  store = new Store(profile);
  byId("message").hidden = true;
  byId("page").hidden = false;
  mountTheme(store);
  mountOverview(store, feed);
  mountToolbar(store);
  new Timeline(store, feed);
  new FlameGraph(store);
  new MethodTable(store);
  const sections = [
    mountChange,
    mountDetails,
    mountRequests,
    mountTail,
    mountStatements,
    mountMemory,
    mountRequires,
  ];
  for (const mount of [...sections, mountContents]) mount(store);
  if (store.state.method) showDetails();
}

const feed = new Feed(show);
try {
  await feed.start();
} catch (error) {
  byId("message").hidden = false;
  fill(byId("message"), `The profile could not be shown: ${error}`);
  throw error;
}
