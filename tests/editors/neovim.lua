-- Opens model.esq with the set-up from the manual, and prints what Neovim gets as JSON.
dofile(arg[1])
vim.cmd("filetype on")
vim.cmd.edit("model.esq")

local source, seen = vim.api.nvim_get_current_buf(), {}

local function await(what, get)
  local found
  assert(vim.wait(30000, function() found = get() return found end, 20), "no " .. what)
  return found
end

local function ask(method, line, character)
  local params = {
    textDocument = vim.lsp.util.make_text_document_params(0),
    position = { line = line, character = character },
  }
  return select(2, next(vim.lsp.buf_request_sync(0, method, params, 30000))).result
end

local function text(buffer)
  return table.concat(vim.api.nvim_buf_get_lines(buffer, 0, -1, false), "\n")
end

seen.diagnostic = await("diagnostic", function() return vim.diagnostic.get(source)[1] end).message
vim.api.nvim_buf_set_lines(source, 7, 8, true, { "@grad(w)" })
await("clearing", function() return #vim.diagnostic.get(source) == 0 end)
seen.hint = await("hint", function() return vim.lsp.inlay_hint.get({ bufnr = source })[1] end).inlay_hint.label
seen.hover = ask("textDocument/hover", 7, 1).contents.value

local lens = ask("textDocument/codeLens", 0, 0)[1]
vim.lsp.get_clients({ bufnr = source })[1]:exec_cmd(lens.command)
local view = await("gradient", function()
  local buffer = vim.api.nvim_get_current_buf()
  return buffer ~= source and vim.lsp.get_clients({ bufnr = buffer })[1] and buffer
end)
seen.gradient = text(view)
seen.origin = ask("textDocument/definition", vim.fn.search("d_err .\\* x") - 1, 4).range.start.line

vim.api.nvim_buf_set_lines(source, 4, 5, true, { "    sin(err)" })
seen.edited = await("new gradient", function()
  vim.api.nvim_exec_autocmds("CursorHold", {})
  return text(view) ~= seen.gradient and text(view)
end)
io.stdout:write(vim.json.encode(seen))
