import { useState } from 'preact/hooks';
import { messageOf } from '../../src/protocol/errors.ts';
import { checkSelector, MULTI_WILDCARD } from '../../src/protocol/names.ts';
import type { Workspace } from '../model/session.ts';
import { TopicTree, type Topic } from '../model/topic-tree.ts';
import { useOwnModel } from './hooks.ts';
import { Inspector } from './inspector.tsx';
import { Card, Empty, Icon, Notice } from './parts.tsx';

const { compare: naturally } = new Intl.Collator(undefined, { numeric: true });
const asListed = (a: string, b: string): number => (a < b ? -1 : 1);

export function ExplorerPage({ workspace: { client } }: { readonly workspace: Workspace }) {
  const [typed, setTyped] = useState('');
  const [problem, setProblem] = useState<string>();
  const [root, setRoot] = useState('');
  const [chosen, setChosen] = useState<string>();
  const tree = useOwnModel(() => new TopicTree(client, root), [client, root]);
  const refusal = tree.root.problem ?? tree.sampler.handle.error;

  const onSubmit = (event: Event): void => {
    event.preventDefault();
    const selector = typed.trim().replace(/\/$/, `/${MULTI_WILDCARD}`) || MULTI_WILDCARD;
    try {
      checkSelector(selector);
    } catch (error) {
      return setProblem(messageOf(error));
    }
    setProblem(undefined);
    setRoot(selector.split(/\/?\*/, 1)[0]!);
    setChosen(selector);
  };

  return (
    <>
      <form class="heading" onSubmit={onSubmit}>
        <h1 class="grow">Explorer</h1>
        <input
          class="search mono"
          aria-label="Name or selector"
          placeholder="A name or selector, such as fx/**"
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
        <button>Go</button>
      </form>
      {problem && <Notice tone="bad">{problem}</Notice>}
      <div class="explorer">
        <Card title="Topics">
          <div class="tree">
            {refusal && <Refusal error={refusal} />}
            {root && <p class="muted mono">{root}/</p>}
            <Folder folder={tree.root} tree={tree} chosen={chosen} onChoose={setChosen} />
            {tree.root.children.size === 0 && !tree.isLoading && !refusal && (
              <Empty title="Nothing here yet">
                <p>Records are listed, and the names of events appear as they are emitted.</p>
              </Empty>
            )}
          </div>
        </Card>
        {chosen === undefined ? (
          <div class="card">
            <Empty title="Choose a topic">
              <p>A name shows its record and its events, live. A folder shows all below it, to filter and sort.</p>
            </Empty>
          </div>
        ) : (
          <Inspector client={client} selector={chosen} onChoose={setChosen} />
        )}
      </div>
    </>
  );
}

function Refusal({ error }: { readonly error: Error & { readonly code?: string } }) {
  const advice = error.code === 'DENIED' && '. Admins are bound by the rules too: go to a name that they allow.';
  return (
    <Notice tone="warn">
      {error.message}
      {advice}
    </Notice>
  );
}

interface FolderProps {
  readonly folder: Topic;
  readonly tree: TopicTree;
  readonly chosen: string | undefined;
  readonly onChoose: (selector: string) => void;
}

function Folder({ folder, ...props }: FolderProps) {
  const { tree, chosen, onChoose } = props;
  // The node lists 100 before 2, so part of a listing in natural order would look as if it had holes.
  const compare = folder.isCut ? asListed : naturally;
  const entries = [...folder.children].toSorted(([a], [b]) => compare(a, b)).slice(0, folder.shown);
  const open = (topic: Topic): void => {
    tree.toggle(topic);
    onChoose(topic.selector);
  };
  return (
    <ul>
      {entries.map(([segment, topic]) => (
        <li key={segment}>
          {(topic.hasRecord || topic.hasEvents) && (
            <button aria-current={chosen === topic.name} onClick={() => onChoose(topic.name)}>
              <bdi>{segment}</bdi>
              {topic.hasRecord && <small>record</small>}
              {topic.hasEvents && <small>events</small>}
            </button>
          )}
          {topic.isFolder && (
            <button
              aria-expanded={topic.shown > 0}
              aria-current={chosen === topic.selector}
              onClick={() => open(topic)}
            >
              <Icon name="chevron" />
              <bdi>{segment}</bdi>
            </button>
          )}
          {topic.shown > 0 && topic.problem && <Refusal error={topic.problem} />}
          {topic.shown > 0 && <Folder folder={topic} {...props} />}
        </li>
      ))}
      {folder.hasMore && (
        <li>
          <button class="more" onClick={() => tree.showMore(folder)}>
            Show more
          </button>
        </li>
      )}
    </ul>
  );
}
