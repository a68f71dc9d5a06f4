# frozen_string_literal: true

module Ragent
  # Some types work by setting a parameter of another resource, which may be one that the agent manages.
  class Edits
    # The agent has gone by these, and by the metaparameters, before any plugin has its turn.
    SETTLED_TYPES = %i[concat_file concat_fragment filebucket resources schedule tidy].freeze
    SETTLED_PARAMETERS = %i[name path provider purge recurse].freeze

    def initialize(runtime, wire)
      @runtime = runtime
      @wire = wire
      @too_late = []
    end

    def watch(resource)
      edits = self
      resource.define_singleton_method(:[]=) do |name, value|
        result = super(name, value)
        edits.note(self, name.to_sym, value)
        result
      end
      resource
    end

    def note(resource, name, value)
      editor = @runtime.subject
      return if editor.equal?(resource)
      return @too_late << [editor, resource, name] if settled?(resource, name)

      is_secret = editor&.parameters&.any? { |_, parameter| parameter.sensitive }
      value = Evaluation.sensitive.new(value) if is_secret
      @wire.write(edit: { resource: resource.ref, name: name, value: RichData.dump(value) })
    end

    # Raises if `editor` has made an edit that would be lost. The block says whether Ruby manages a resource.
    def check(editor)
      _, edited, name = @too_late.find { |by, other, _| by.equal?(editor) && !yield(other) }
      raise "It sets '#{name}' of #{edited.ref}, which ragent has already gone by" if edited
    end

    private

    def settled?(resource, name)
      SETTLED_TYPES.include?(resource.type) || SETTLED_PARAMETERS.include?(name) || Puppet::Type.metaparam?(name)
    end
  end
end
