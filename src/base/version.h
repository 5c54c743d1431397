#pragma once

// The gemspec and Rbsight::VERSION read it from here.
#define SIGHT_VERSION "0.1.0"
