# frozen_string_literal: true

module Rbsight
  # What a session recorded. Its reports take the options of `rbsight report` as keywords.
  class Recording
    REPORT_OPTIONS = %i[metric lines method tail show top app thread pid state label from to source title].freeze
    private_constant :REPORT_OPTIONS

    # The absolute path of the file, or nil for a session without `out:`.
    attr_reader :path

    # Why the recording ended before its session did, such as a full disk; otherwise nil.
    attr_reader :error

    # For OnDemand: one recording of several that have no file.
    def self.join(recordings)
      new(nil).tap { |joined| joined.finish([nil, recordings.map(&:contents).join]) }
    end

    # For `join`.
    attr_reader :contents

    def initialize(path)
      @path = path
      @contents = ""
      @error = nil
    end

    def summary(**options)
      render(:summary, **options)
    end

    # The report in any format, as a String.
    def render(format, **options)
      Report.render(@path, @contents, nil, format.to_s, report_options(options))
    end

    # Writes the format that `format:` or else the suffix names; ".rbsight" saves the recording itself.
    # A failure leaves an existing file as it was. Returns `path`.
    def write(path, format: nil, **options)
      Report.render(@path, @contents, File.path(path), format&.to_s, report_options(options))
      path
    end

    # For Rbsight.holders.
    def holders
      Report.holders(@contents)
    end

    # For Session.
    def finish(outcome)
      @error, @contents = outcome
    end

    private

    def report_options(options)
      Options.reject_unknown(options, REPORT_OPTIONS)

      labels = options[:label]
      options.merge(
        metric: options[:metric]&.to_s&.tr("_", "-"),
        show: options[:show]&.to_s,
        label: labels.is_a?(Hash) ? labels.map { |key, value| "#{key}=#{value}" } : labels
      )
    end
  end
end
