# The only list of sources. `make` builds build/rbsight; extconf.rb calls `make extension`.

BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
RUBY ?= ruby
HASH := \#
WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR)
LANGUAGE = -std=gnu11 -D_GNU_SOURCE -pthread -Isrc -I$(BUILD)/generated
COMPILE = $(CC) $(LANGUAGE) -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections $(WARNINGS) $(CPPFLAGS) $(CFLAGS)
DROP_UNUSED = -Wl,--gc-sections
LINK = $(CC) -pthread $(DROP_UNUSED) $(CFLAGS) $(LDFLAGS)

# Debian's name for the machine. clang and other compilers put a vendor in theirs.
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))-linux-gnu
BPF_CC ?= clang
COMPILE_BPF = $(BPF_CC) -target bpf -O2 -g -Wall -D__TARGET_ARCH_$(if $(filter aarch64%,$(MACHINE)),arm64,x86) \
	-Isrc -idirafter /usr/include/$(MACHINE) -idirafter /usr/$(MACHINE)/include -fdebug-prefix-map=$(CURDIR)=.

# An optional library switches whole files on: *_SUFFIX.c and those that it lists. Without it, its stubs, named
# *no_SUFFIX.c, are built in their place. WITHOUT="elfutils libbpf libcurl jansson yajl" leaves libraries out.
OPTIONAL = libbpf elfutils libcurl jansson yajl
SUFFIX_elfutils = elf
SUFFIX_libbpf = bpf
SUFFIX_libcurl = curl
SUFFIX_jansson = jansson
SUFFIX_yajl = yajl
NEEDS_elfutils = src/native/% $(filter-out %/crash.c,$(call files_under,src/attach,*.c)) \
	$(addprefix src/cli/commands/,record.c record_%.c snapshot.c top.c)
NEEDS_libbpf = src/attach/bpf/% src/cli/commands/agent.c
NEEDS_libcurl = src/push/% src/cli/commands/push.c
LIBS_elfutils = -ldw -lelf
LIBS_libbpf = -lbpf -lelf
LIBS_libcurl =
LIBS_jansson = -ljansson
LIBS_yajl = -lyajl
# By the name of its run-time file, which is all that a slim image has.
ZLIB = -l:libz.so.1
BASE_LIBS = $(ZLIB) -lm -ldl -lrt $(LDLIBS)

# The portable build is for macOS and the BSDs, and PORTABLE=yes makes it on Linux. It has *_portable.c and
# src/os/portable in place of all that needs Linux.
PORTABLE := $(if $(findstring linux,$(shell $(CC) -dumpmachine)),,yes)
FOR_LINUX = %_linux.c %_linux.signal.c src/os/helper/% src/attach/crash.c ext/rbsight/features/rss/%
FOR_OTHERS = %_portable.c src/os/portable/%
ifneq ($(PORTABLE),)
override WITHOUT += elfutils libbpf libcurl
LANGUAGE += -include src/os/portable/libc.h
DROP_UNUSED =
BASE_LIBS = -lz -lm $(LDLIBS)
LINKED = yes
endif

# A library is there when its probe builds. Only success is remembered, so one that is installed later is found.
probe = $(if $(filter $(1),$(WITHOUT)),,$(shell source=src/optional/$(SUFFIX_$(1)).probe.c built=$(BUILD)/probes/$(1); \
	mkdir -p $(BUILD)/probes; { [ $$built -nt $$source ] || { $(if $(2),$(2) -c -o $$built.o $$source &&) \
	$(LINK) $(CPPFLAGS) -Werror=implicit-function-declaration -o $$built $$source $(LIBS_$(1)) $(BASE_LIBS); \
	} >$$built.log 2>&1; } && echo $(1)))
WITH := $(foreach library,elfutils libcurl jansson yajl,$(call probe,$(library)))
WITH += $(if $(filter elfutils,$(WITH)),$(call probe,libbpf,$(COMPILE_BPF)))
LIBS = $(foreach library,$(filter $(WITH),$(OPTIONAL)),$(LIBS_$(library))) $(BASE_LIBS)
# The executable and the extension load a library when they first need it. With LINKED=yes they link it, as tests do.
LOADER = $(BUILD)/src/optional/loaded_linux.o
LOADER_OBJECTS = $(if $(LINKED),,$(LOADER))
shipped = $(if $(LINKED),$(1) $(LIBS),$(filter-out %/optional/linked.o,$(1)) $(BASE_LIBS))

ABSENT = $(filter-out $(WITH),$(OPTIONAL))
stubs = $(foreach library,$(1),%no_$(SUFFIX_$(library)).c)
LEFT_OUT = $(if $(PORTABLE),$(FOR_LINUX),$(FOR_OTHERS)) %/optional/loaded_linux.c %.bpf.c %.probe.c $(call stubs,$(OPTIONAL)) \
	$(foreach library,$(ABSENT),$(NEEDS_$(library)) %_$(SUFFIX_$(library)).c %_$(SUFFIX_$(library))_test.c)
# Those of the given files that this build has.
buildable = $(filter-out $(LEFT_OUT),$(1)) $(filter $(call stubs,$(ABSENT)),$(1))

files_under = $(sort $(shell find $(1) -name '$(2)'))
SOURCES := $(call buildable,$(call files_under,src,*.c))
objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
CLI_OBJECTS = $(call objects,$(filter src/cli/%,$(SOURCES)))
CORE_OBJECTS = $(call objects,$(filter-out src/cli/%,$(SOURCES)))
GEM_OBJECTS = $(filter-out $(BUILD)/src/attach/%,$(CORE_OBJECTS))

.PHONY: all extension-tests objects fuzzers extension c-tests test-programs tidy static clean FORCE
.PHONY: check-signal-code check-structure check-sanitized check-sanitized-sampler check-races check-clang check-musl
.PHONY: check-portable check-portable-objects check-portable-sampler
.DELETE_ON_ERROR:

all: $(BUILD)/rbsight
objects: $(CLI_OBJECTS) $(CORE_OBJECTS) $(LOADER_OBJECTS)

$(BUILD)/rbsight: $(CLI_OBJECTS) $(CORE_OBJECTS) $(LOADER_OBJECTS)
	$(LINK) -o $@ $(call shipped,$^)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/src/optional/%.o $(BUILD)/src/os/portable/%.o %_portable.o: WARNINGS += -Wno-unused-parameter

# Rewritten only when the set changes, which then links everything anew.
$(BUILD)/generated/libraries.h: FORCE
	@mkdir -p $(@D)
	@line='$(HASH)define SIGHT_LIBRARIES "$(strip $(WITH) $(if $(PORTABLE),,linux))"'; echo "$$line" | cmp -s - $@ || echo "$$line" > $@
$(BUILD)/src/base/optional.o: $(BUILD)/generated/libraries.h

# Files that C embeds: "viewer/style.css.inc" holds the bytes of viewer/style.css as an initializer list.
bytes_of = od -An -v -tu1 $(1) | sed 's/[0-9][0-9]*/&,/g'
EMBED = mkdir -p $(@D) && $(call bytes_of,$<) > $@
$(BUILD)/generated/viewer/%.inc: viewer/%
	@$(EMBED)
$(BUILD)/generated/viewer/modules.inc: $(sort $(wildcard viewer/*.js))
	@mkdir -p $(@D) && for file in $^; do echo "{ \"$$(basename $$file .js)\", (const uint8_t[]){"; \
		$(call bytes_of,$$file); echo "0 } },"; done > $@
$(BUILD)/src/report/html/page.o: $(patsubst %,$(BUILD)/generated/viewer/%.inc,body.html style.css modules)
$(BUILD)/generated/export/%.inc: src/export/%
	@$(EMBED)
$(BUILD)/src/export/flamegraph.o: $(patsubst src/%,$(BUILD)/generated/%.inc,$(wildcard src/export/*.js src/export/*.css))

$(BUILD)/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(COMPILE_BPF) -MMD -MP -c -o $@ $<
$(BUILD)/generated/%.bpf.o.inc: $(BUILD)/src/%.bpf.o
	@$(EMBED)
BPF_PROGRAMS = $(wildcard src/attach/bpf/*.bpf.c)
.SECONDARY: $(call objects,$(BPF_PROGRAMS))
$(call objects,$(filter src/attach/bpf/%,$(SOURCES))): $(BPF_PROGRAMS:src/%.c=$(BUILD)/generated/%.o.inc)

# The extension, one per Ruby: `make extension RUBY=/path/to/ruby`.
ifneq ($(filter extension extension-tests check-signal-code check-structure tidy,$(MAKECMDGOALS)),)
RUBY_CONFIG := $(shell RUBYOPT= "$(RUBY)" --disable-gems -rrbconfig -e \
	'puts RUBY_VERSION, %w[rubyhdrdir rubyarchhdrdir].map { |key| %(-isystem "$(HASH){RbConfig::CONFIG[key]}") }')
EXTENSION = $(BUILD)/ruby-$(word 1,$(RUBY_CONFIG))
RUBY_INCLUDES = -Iext/rbsight $(wordlist 2,$(words $(RUBY_CONFIG)),$(RUBY_CONFIG))
EXTENSION_SOURCES = $(call buildable,$(call files_under,ext/rbsight,*.c))
EXTENSION_OBJECTS = $(EXTENSION_SOURCES:ext/rbsight/%.c=$(EXTENSION)/%.o)
# On other systems, an extension is named and linked as their Ruby says.
RUBY_LINKING := $(if $(PORTABLE),$(shell RUBYOPT= "$(RUBY)" --disable-gems ext/rbsight/link_flags.rb),so -shared -Wl,--as-needed)
EXTENSION_FILE = $(EXTENSION)/rbsight/rbsight.$(firstword $(RUBY_LINKING))
extension: $(BUILD)/rbsight $(EXTENSION_FILE)
$(EXTENSION_FILE): $(EXTENSION_OBJECTS) $(GEM_OBJECTS) $(LOADER_OBJECTS) $(BUILD)/generated/libraries.h
	@mkdir -p $(@D)
	$(LINK) $(wordlist 2,$(words $(RUBY_LINKING)),$(RUBY_LINKING)) -o $@ $(call shipped,$(filter %.o,$^))
$(EXTENSION)/%.o: ext/rbsight/%.c
	@mkdir -p $(@D)
	$(COMPILE) $(EXTENSION_CFLAGS) $(RUBY_INCLUDES) -MMD -MP -c -o $@ $<

# Each test/c/extension/*_test.c is a program that calls the extension's own functions, and starts no Ruby.
EXTENSION_TESTS = $(patsubst test/c/extension/%.c,$(EXTENSION)/%,$(wildcard test/c/extension/*_test.c))
extension-tests: $(EXTENSION_TESTS)
	@set -e; for test in $^; do $$test; done
$(EXTENSION_TESTS): $(EXTENSION)/%: test/c/extension/%.c $(EXTENSION_OBJECTS) $(GEM_OBJECTS)
	$(COMPILE) $(RUBY_INCLUDES) -Wl,--gc-sections $(LDFLAGS) -o $@ $^ $(LIBS) \
		$$(RUBYOPT= "$(RUBY)" -rrbconfig -e 'print RbConfig.expand("-L$$(libdir) -Wl,-rpath,$$(libdir) $$(LIBRUBYARG)".dup)')

check-signal-code: $(EXTENSION_OBJECTS) $(GEM_OBJECTS)
	"$(RUBY)" tools/check_signal_code.rb $^

check-portable-objects: $(CLI_OBJECTS) $(CORE_OBJECTS) $(EXTENSION_OBJECTS)
	"$(RUBY)" tools/check_portable.rb $^

check-structure: $(CLI_OBJECTS) $(CORE_OBJECTS) $(EXTENSION_OBJECTS)
	"$(RUBY)" tools/check_folders.rb src ext
	"$(RUBY)" tools/check_circles.rb $(CLI_OBJECTS) $(CORE_OBJECTS) $(EXTENSION_OBJECTS)

# A file is checked again when its object has changed.
TIDY = clang-tidy --quiet $< -- $(LANGUAGE) $(RUBY_INCLUDES) $(CPPFLAGS) > $@.log 2>&1 && mv $@.log $@ || \
	{ cat $@.log; false; }
tidy: $(patsubst %.o,%.tidy,$(CLI_OBJECTS) $(CORE_OBJECTS) $(LOADER) $(EXTENSION_OBJECTS))
$(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy
	$(TIDY)
$(EXTENSION)/%.tidy: ext/rbsight/%.c $(EXTENSION)/%.o .clang-tidy
	$(TIDY)
endif

# Each test/c/*_test.c is a program. Those named after a missing library's files are left out with them.
C_TESTS = $(patsubst %.c,$(BUILD)/%,$(call buildable,$(wildcard test/c/*_test.c)))
c-tests: $(C_TESTS)
	@set -e; for test in $^; do $$test; done
$(C_TESTS): %: %.o $(CORE_OBJECTS)
	$(LINK) -o $@ $^ $(LIBS)

# Programs that tests and benchmarks call: build/test/programs/NAME from test/programs/NAME.c, and so for bench/.
PROGRAMS = $(patsubst %.c,$(BUILD)/%,$(call buildable,$(wildcard test/programs/*.c bench/*.c)))
test-programs: $(PROGRAMS)
$(PROGRAMS): %: %.o $(CORE_OBJECTS)
	$(LINK) -o $@ $^ $(LIBS)

FUZZERS = $(patsubst %.c,%,$(wildcard test/fuzz/*.c))
fuzzers:
	$(MAKE) BUILD=$(BUILD)/fuzz CC=clang WITHOUT=libbpf $(FUZZERS:%=$(BUILD)/fuzz/%) \
		CFLAGS='-O1 -g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all'
$(FUZZERS:%=$(BUILD)/%): %: %.o $(CORE_OBJECTS)
	$(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBS)

# Ruby jumps over the extension's frames, and ASan would find their stale red zones in later ones.
SANITIZED = $(BUILD)/sanitized
SANITIZED_MAKE = $(MAKE) BUILD=$(SANITIZED)/build EXTENSION_CFLAGS=--param=asan-stack=0 \
	CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all'
check-sanitized:
	+$(SANITIZED_MAKE) c-tests

# Before gcc 15, ASan forks without locking its allocator, and a child may then wait for that lock for ever.
ASAN_RUNTIME ?= $(HOME)/.cache/rbsight/asan/lib/libasan.so.8
$(ASAN_RUNTIME):
	tools/conda_create $(HOME)/.cache/rbsight/asan 'libsanitizer>=15'

# The library and the tests find the build that is beside them. Ruby handles SIGSEGV, and frees nothing at exit.
SANITIZED_TESTS ?= test/sampler
SANITIZED_COPIES = bench examples lib test tools
check-sanitized-sampler: $(ASAN_RUNTIME)
	+$(SANITIZED_MAKE) extension test-programs
	rm -rf $(addprefix $(SANITIZED)/,$(SANITIZED_COPIES)) && cp -R $(SANITIZED_COPIES) $(SANITIZED)
	cd $(SANITIZED) && LD_PRELOAD=$(ASAN_RUNTIME) UBSAN_OPTIONS=print_stacktrace=1 \
		ASAN_OPTIONS=detect_leaks=0:handle_segv=0:handle_sigbus=0:use_sigaltstack=0 "$(RUBY)" tools/run_tests.rb $(SANITIZED_TESTS)

# The portable build, on Linux. Its tests find it beside them, and borrow the ordinary build's test programs.
PORTED = $(BUILD)/portable
PORTED_TESTS ?= test/sampler test/files/links_test.rb
check-portable:
	+$(MAKE) BUILD=$(PORTED)/build PORTABLE=yes $(STRICT) extension check-portable-objects
check-portable-sampler: check-portable test-programs
	rm -rf $(addprefix $(PORTED)/,$(SANITIZED_COPIES)) && cp -R $(SANITIZED_COPIES) $(PORTED)
	ln -sfn $(abspath $(BUILD))/test $(PORTED)/build/test
	cd $(PORTED) && "$(RUBY)" tools/run_tests.rb $(PORTED_TESTS)

# ThreadSanitizer of gcc 12 and clang 14 cannot start where addresses are more random than it expects.
check-races:
	@mkdir -p $(BUILD)
	$(CC) $(LANGUAGE) $(WARNINGS) -O1 -g -fsanitize=thread -o $(BUILD)/races test/c/ring_test.c src/base/ring.signal.c
	TSAN_OPTIONS=halt_on_error=1 setarch --addr-no-randomize $(BUILD)/races

# Another compiler and another C library: no warning, and the same report as this build's.
STRICT = WERROR=-Werror CFLAGS=-O0
same_report = for recording in test/recordings/*.rbsight; do \
	$(BUILD)/rbsight report -f json -o $(1)/expected.json $$recording && \
	$(1)/rbsight report -f json $$recording | cmp - $(1)/expected.json || exit; done
check-clang: all
	+$(MAKE) BUILD=$(BUILD)/clang CC=clang $(STRICT)
	$(call same_report,$(BUILD)/clang)

# Debian has no library built for musl. Headers are lent one by one, so that none of glibc's is found. All files
# compile against them, but only zlib is plain enough to be linked as well.
MUSL = $(BUILD)/musl
MUSL_HEADERS = linux asm asm-generic elfutils dwarf.h gelf.h libelf.h bpf jansson.h jansson_config.h yajl
MUSL_MAKE = $(MAKE) BUILD=$(MUSL) CC=musl-gcc CPPFLAGS='-isystem $(MUSL)/include' $(STRICT)
check-musl: all
	mkdir -p $(MUSL)/include $(MUSL)/lib
	for header in $(wildcard $(foreach place,/usr/include /usr/include/$(MACHINE),$(MUSL_HEADERS:%=$(place)/%))); do \
		ln -sf $$header $(MUSL)/include; done
	ln -sf "$$($(CC) -print-file-name=libz.a)" $(MUSL)/lib
	+$(MUSL_MAKE) objects WITH="$(WITH)"
	+$(MUSL_MAKE) WITHOUT="elfutils libbpf libcurl jansson yajl" LINKED=yes ZLIB=-lz LDFLAGS='-static -L$(MUSL)/lib'
	$(call same_report,$(MUSL))

static:
	$(MAKE) BUILD=$(BUILD)/static WITHOUT=libcurl LINKED=yes ZLIB=-lz LIBS_yajl=-lyajl_s \
		LDFLAGS='-static -Wl,-Map=$(BUILD)/static/link.map $(LDFLAGS)' \
		LDLIBS="$$($(PKG_CONFIG) --static --libs libdw libelf) $(LDLIBS)"

clean:
	rm -rf $(BUILD)

-include $(patsubst %.o,%.d,$(wildcard $(CLI_OBJECTS) $(CORE_OBJECTS) $(LOADER) $(EXTENSION_OBJECTS) $(call objects,$(BPF_PROGRAMS)) \
	$(BUILD)/test/*/*.o $(BUILD)/bench/*.o))
