// What CRuby 3.1 to 4.0 export for their objspace extension, and declare in no public header.
#pragma once

#include <ruby.h>

void rb_objspace_reachable_objects_from(VALUE object, void (*visit)(VALUE, void *), void *context);
void rb_objspace_reachable_objects_from_root(void (*visit)(const char *category, VALUE, void *),
                                             void *context);
void rb_objspace_each_objects(int (*visit)(void *start, void *end, size_t stride, void *), void *context);
const char *rb_objspace_data_type_name(VALUE object);
size_t rb_obj_memsize_of(VALUE object);
const char *rb_imemo_name(int type);
int rb_hash_stlike_foreach(VALUE hash, st_foreach_callback_func *visit, st_data_t context);
const void *rb_proc_get_iseq(VALUE proc, int *is_proc);
VALUE rb_iseq_path(const void *iseq);
VALUE rb_iseq_first_lineno(const void *iseq);
