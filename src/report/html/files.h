// The files of viewer/, which the Makefile turns into initializer lists. Only html.c includes this.
#pragma once

#include <stddef.h>
#include <stdint.h>

static const uint8_t body_html[] = {
#include "viewer/body.html.inc"
};
static const uint8_t style_css[] = {
#include "viewer/style.css.inc"
};
static const uint8_t details_js[] = {
#include "viewer/details.js.inc"
};
static const uint8_t dom_js[] = {
#include "viewer/dom.js.inc"
};
static const uint8_t filter_js[] = {
#include "viewer/filter.js.inc"
};
static const uint8_t flame_js[] = {
#include "viewer/flame.js.inc"
};
static const uint8_t main_js[] = {
#include "viewer/main.js.inc"
};
static const uint8_t methods_js[] = {
#include "viewer/methods.js.inc"
};
static const uint8_t overview_js[] = {
#include "viewer/overview.js.inc"
};
static const uint8_t payload_js[] = {
#include "viewer/payload.js.inc"
};
static const uint8_t profile_js[] = {
#include "viewer/profile.js.inc"
};
static const uint8_t feed_js[] = {
#include "viewer/feed.js.inc"
};
static const uint8_t stacks_js[] = {
#include "viewer/stacks.js.inc"
};
static const uint8_t store_js[] = {
#include "viewer/store.js.inc"
};
static const uint8_t timeline_js[] = {
#include "viewer/timeline.js.inc"
};
static const uint8_t toolbar_js[] = {
#include "viewer/toolbar.js.inc"
};
static const uint8_t tooltip_js[] = {
#include "viewer/tooltip.js.inc"
};
static const uint8_t tracks_js[] = {
#include "viewer/tracks.js.inc"
};
static const uint8_t tree_js[] = {
#include "viewer/tree.js.inc"
};
static const uint8_t units_js[] = {
#include "viewer/units.js.inc"
};

#define MODULE(name)                           \
    {                                          \
        "#" #name, name##_js, sizeof name##_js \
    }

static const struct {
    const char *specifier;
    const uint8_t *bytes;
    size_t size;
} modules[] = {
    MODULE(details),  MODULE(dom),     MODULE(filter),  MODULE(flame),  MODULE(main),   MODULE(methods),
    MODULE(overview), MODULE(payload), MODULE(profile), MODULE(feed),   MODULE(stacks), MODULE(store),
    MODULE(timeline), MODULE(toolbar), MODULE(tooltip), MODULE(tracks), MODULE(tree),   MODULE(units),
};
