// The style sheet of the HTML report.
#pragma once

#include <string_view>

namespace cistern::report {

inline constexpr std::string_view kStyle = R"css(
:root { color-scheme: light dark; --ink: #1c2430; --dim: #5b6675; --line: #d9dee5; --paper: #fff;
  --panel: #f4f6f9; --good: #15794a; --bad: #b93815 }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --dim: #9aa5b4; --line: #343c48;
  --paper: #14181e; --panel: #1d232b; --good: #4cc38a; --bad: #ff8a65 } }
.c0 { --c: #2a78d6 } .c1 { --c: #e07b00 } .c2 { --c: #9456cf } .c3 { --c: #12998a }
.c4 { --c: #d6457f } .c5 { --c: #718096 } .c6 { --c: #d64527 } .c7 { --c: #4c9a2a }
* { box-sizing: border-box }
body { margin: 0 auto; max-width: 68rem; padding: 1.5rem 1rem 3rem; color: var(--ink);
  background: var(--paper); font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 1.45rem; margin: 0 } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem }
p { margin: .4rem 0 } ul { margin: .4rem 0; padding-left: 1.2rem }
.note, .axis, figcaption { color: var(--dim); font-size: .85rem }
code { font: .9em ui-monospace, monospace; background: var(--line); padding: 0 .25em; border-radius: 3px }
.verdict { border-left: 5px solid var(--dim); background: var(--panel); padding: .6rem 1rem; margin: 1rem 0 }
.verdict > p { font-size: 1.05rem; font-weight: 600 }
.held { border-color: var(--bad) } .clear { border-color: var(--good) }
.scroll { overflow: auto; max-height: 32rem }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--line) }
th { color: var(--dim); font-weight: 600; position: sticky; top: 0; background: var(--paper) }
th:first-child, td:first-child { text-align: left; padding-left: 0; white-space: normal; overflow-wrap: normal }
summary { font-weight: 600; cursor: pointer; margin-top: .6rem }
.charts { display: grid; gap: .4rem 1.2rem; grid-template-columns: repeat(auto-fit, minmax(16rem, 1fr)) }
figure { margin: 0; display: flex; flex-direction: column; justify-content: end }
svg { display: block; width: 100%; height: 5rem; background: var(--panel); border-bottom: 1px solid var(--dim) }
path { fill: var(--c); fill-opacity: .15; stroke: var(--c); stroke-width: 1.5; vector-effect: non-scaling-stroke }
rect { fill: var(--dim); fill-opacity: .3 }
.key { white-space: nowrap; margin-right: .5em }
.key::before { content: ""; display: inline-block; width: .7em; height: .7em; margin-right: .3em; background: var(--c) }
.axis { display: flex; justify-content: space-between }
.lanes { display: grid; grid-template-columns: min(9rem, 25%) 1fr; gap: 2px .6rem; align-items: center;
  font-size: .85rem; margin: .4rem 0 }
.lanes > span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.lane { position: relative; height: 1rem; background: var(--panel); overflow: hidden }
.lane i { position: absolute; height: 100%; min-width: 3px; background: var(--c) }
)css";

}  // namespace cistern::report
