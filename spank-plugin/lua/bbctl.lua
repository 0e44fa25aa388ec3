-- Runs `bbctl slurm` for the Lua adapters, which parse no directives and speak no protocol
-- themselves.

local here = debug.getinfo(1, "S").source:match("^@(.*)/[^/]*$")

-- This file is in PREFIX/share/cistern. slurm_release is the release that the plugin was built for,
-- such as 2205 for 22.05.
local bbctl = { path = here .. "/../../bin/bbctl", slurm_release = dofile(here .. "/release.lua") }

local function shell_quote(text)
  return "'" .. text:gsub("'", "'\\''") .. "'"
end

-- Returns bbctl's exit status, or nil if it did not run, and what it printed. Pass text that a user
-- wrote as `input`, which the shell never sees.
function bbctl.run(arguments, input)
  local words = { shell_quote(bbctl.path), "slurm" }
  for _, argument in ipairs(arguments) do
    table.insert(words, shell_quote(argument))
  end
  local named, path = true, "/dev/null"
  if input then
    named, path = pcall(os.tmpname)
  end
  if not named then
    return nil, "cannot make a file in /tmp"
  end
  local file = input and io.open(path, "wb")
  local ready = not input or (file and file:write(input) and file:close())
  table.insert(words, "<" .. shell_quote(path) .. ' 2>&1; printf "\\n%s" "$?"')
  local pipe = ready and io.popen(table.concat(words, " "))
  local output = pipe and pipe:read("*a") or ""
  if pipe then
    pipe:close()
  end
  if input then
    os.remove(path)
  end
  local printed, status = output:match("^(.*)\n(%d+)$")
  return tonumber(status or ""), printed or "cannot run " .. bbctl.path
end

return bbctl
