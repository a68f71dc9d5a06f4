# frozen_string_literal: true

module Ragent
  # What RubyGems knows, noted down so that most runs need not load it.
  module InstalledGems
    class << self
      def describe
        Index::Gems.new(
          Gem.loaded_specs.transform_values { |spec| spec.version.to_s },
          library_directories.select { |directory| File.directory?(directory) },
          inactive_by_entry,
          Gem.constants - [:Version],
          Gem.singleton_methods,
          Gem::Version.instance_method(:initialize).source_location.first,
          specification_directories.to_h { |directory| [directory, CacheFile.stamp(directory)] }
        )
      end

      # What changes when a gem comes, goes or is changed.
      def paths
        specifications = Gem::Specification.stubs.map(&:loaded_from)
        specification_directories + specifications + inactive.flat_map(&:full_require_paths)
      end

      private

      def library_directories
        Gem::Specification.stubs.map { |stub| File.join(stub.full_gem_path, 'lib') }
      end

      def specification_directories
        Gem::Specification.dirs + [Gem.default_specifications_dir]
      end

      def inactive
        Gem::Specification.reject { |spec| spec.default_gem? || Gem.loaded_specs.key?(spec.name) }
      end

      # By the first segment of a required name: each gem that may have it.
      def inactive_by_entry
        inactive.each_with_object({}) do |spec, gems|
          gem = [spec.name, spec.version.to_s, spec.full_require_paths, plain?(spec)]
          directories = spec.full_require_paths.select { |directory| File.directory?(directory) }
          entries = directories.flat_map { |directory| Dir.children(directory) }
          entries.map { |entry| entry[/\A[^.]*/] }.uniq.each { |entry| (gems[entry] ||= []) << gem }
        end
      end

      # Whether activating it does nothing but add its directories to the load path.
      def plain?(spec)
        is_only_version = Gem::Specification.find_all_by_name(spec.name).size == 1
        is_only_version && !spec.missing_extensions? && Gem::Specification.unresolved_deps.empty? &&
          spec.runtime_dependencies.all? { |dependency| met?(dependency) }
      end

      def met?(dependency)
        active = Gem.loaded_specs[dependency.name]
        return dependency.matches_spec?(active) if active

        candidates = dependency.matching_specs
        candidates.one? && candidates.first.default_gem?
      end
    end
  end
end
