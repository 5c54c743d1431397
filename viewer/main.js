import { mountDetails } from "#details";
import { byId, fill } from "#dom";
import { FlameGraph } from "#flame";
import { MethodTable } from "#methods";
import { mountOverview } from "#overview";
import { unpack } from "#payload";
import { Profile } from "#profile";
import { watchProfile } from "#feed";
import { Store } from "#store";
import { Timeline } from "#timeline";
import { mountTheme, mountToolbar } from "#toolbar";

/** @type {Store | undefined} */
let store;

/** @param {Blob} gzipped */
async function show(gzipped) {
  const profile = new Profile(await unpack(gzipped), store?.state.profile);
  if (store) return store.set({ profile });
  store = new Store(profile);
  byId("message").hidden = true;
  byId("page").hidden = false;
  mountTheme(store);
  mountOverview(store);
  mountToolbar(store);
  new Timeline(store);
  new FlameGraph(store);
  new MethodTable(store);
  mountDetails(store);
}

try {
  await watchProfile(show);
} catch (error) {
  byId("message").hidden = false;
  fill(byId("message"), `The profile could not be shown: ${error}`);
  throw error;
}
