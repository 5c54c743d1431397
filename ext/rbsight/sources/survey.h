// On a Ruby of unknown layout, the collector cannot look at threads. So they are asked about, by calling
// their methods, at the moments when that is safe: as a session starts or stops.
#pragma once

// Context: gvl, without the collector's lock. It may raise, and may run other threads.
void sight_survey_threads(void);
