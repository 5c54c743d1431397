// What reports call each function. Definitions of one name are told apart by what follows it in brackets, as
// in "<top (required)> [config/routes.rb]" and "block in <class:Api> [api.rb:12]".
#pragma once

#include "analysis/naming/sightings.h"

struct sight_function_names {
    sight_id name;       // a string: of its frames
    sight_id method;     // a string: of its definition, which no other has; "Api#handle" for its blocks too
    sight_id plain;      // a string: that of the method or body around it, without brackets
    sight_id definition; // the function that stands for its definition; 0 if no event has this one
    sight_id twin;       // the same code in its latest version; often the function itself
    int32_t shift;       // by how many lines the twin is further down
};

// By function; the caller frees it. Adds strings to the catalog. `earlier` may be NULL. NULL when out of
// memory.
struct sight_function_names *sight_name_functions(struct sight_profile *profile,
                                                  const struct sight_earlier_code *earlier);
