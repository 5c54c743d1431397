# frozen_string_literal: true

# Prints the suffix of this Ruby's extensions, and then the flags that link one.

require "rbconfig"

config = RbConfig::CONFIG
flags = [config["LDSHARED"].split.drop_while { !_1.start_with?("-") }, config["DLDFLAGS"]]
flags << "-L#{config["libdir"]}" << config["LIBRUBYARG_SHARED"] if config["ENABLE_SHARED"] == "yes"
flags << "-Wl,-undefined,dynamic_lookup" if RUBY_PLATFORM.include?("darwin")
# What configure has left for make to fill in is empty outside Ruby's own build.
puts [config["DLEXT"], *flags].join(" ").gsub(/\$\(\w+\)/, "")
