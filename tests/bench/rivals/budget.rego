# The change budget, with the turn's state passed in. The caller keeps the state.
package budget

writes := input.tool in {"write", "edit"}

files := {file | some file in input.state.files} | {input.args.file_path}

bytes := input.state.bytes + count(object.get(input.args, "content", object.get(input.args, "new_string", "")))

crossed contains sprintf("files would reach %d/12", [count(files)]) if {
	writes
	count(files) > 12
}

crossed contains sprintf("mutations would reach %d/24", [input.state.mutations + 1]) if {
	writes
	input.state.mutations + 1 > 24
}

crossed contains sprintf("payload bytes would reach %d/262144", [bytes]) if {
	writes
	bytes > 262144
}
